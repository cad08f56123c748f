"""Pictures, films and windows."""
