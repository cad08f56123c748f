"""The solvers that judge whether a level can be won. Each module holds the rules of one game."""
