"""The run directory: its config, summary, checkpoints and metrics, and their mirrors."""
