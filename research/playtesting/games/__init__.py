"""The playtest of any game, by a run's policy: who plays, what their paths show, and the page."""
