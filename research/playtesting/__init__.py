"""Playtests: of levels by simulated players, and of any game by a run's policy."""
