"""Spaces, and the conversion between a game's and a policy's."""
