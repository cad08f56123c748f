"""Surveys of the ways through a level, for `level_features`. Each module follows one game's moves.

A survey is a kernel `survey(level, stats, landmarks, passable, out, work)`. `out` holds zeros, in a row for
each cell in scan order. `landmarks` are tile ids, and `passable` is a set of tiles.
"""

# Distances are given in this many moves.
MOVES_UNIT = 8
