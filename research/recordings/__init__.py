"""Recorded play: our own files, the Godot addon's and Unity's. docs/imitation.md describes them."""
