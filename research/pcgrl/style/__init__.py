"""Makes levels for a game file in the style of its examples, by drafting and repairing them.

What an episode runs is translated for Godot too, so it keeps to the Python that `exporting.translator` takes.
"""
