"""Algorithms, networks and the training loop."""
