"""Saved policies, players and their episodes, scored or watched."""
