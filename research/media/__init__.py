"""Pictures, plots, films and windows."""
