"""Games that a file describes: its reader, the moves, the judge of levels, and the problem they make."""
