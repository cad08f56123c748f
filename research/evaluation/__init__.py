"""Plays policies, and turns their episodes into scores and pictures."""
