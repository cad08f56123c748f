"""Sokoban as people play it: a solver of pushes, and a puzzle's difficulty. No reward depends on it."""
