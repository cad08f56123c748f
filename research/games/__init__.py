"""The built-in example games."""
