"""Learning from recordings. Each method is an ordinary SB3 callback."""
