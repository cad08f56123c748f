"""Scenes and tile sets of the Godot engine, in its text format."""
