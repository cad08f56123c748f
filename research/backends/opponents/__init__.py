"""The players that a backend holds beside the learner, and who has won."""
