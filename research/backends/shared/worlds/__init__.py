"""Backends whose agents share a world, which cannot restart one of them alone."""
