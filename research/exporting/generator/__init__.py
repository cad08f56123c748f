"""`target=gdscript_generator`: a level generator as one script that plain Godot runs.

export      refuses what cannot be exported, and says how the script was checked
attempts    what both sorts of attempt share: the policy's choice, and what they hand to the script
repairing   one attempt at a level of a game file
editing     one attempt at a zelda room or a maze, cell by cell
network     the policy's network as GDScript
script      translates an attempt, and fills in `generator.gd.jinja`
trial       holds whole episodes in Godot to Python's, with `check.gd`
level_painter.gd   the node that paints a level into a TileMapLayer

The attempts are written in the Python that `exporting.translator` takes, and run only as GDScript.
"""
