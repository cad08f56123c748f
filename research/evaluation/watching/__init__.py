"""Showing a policy to a person: in a window, in a film, or as their opponent."""
