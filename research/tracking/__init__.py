"""Metrics and media on their way to the run directory, W&B and TensorBoard."""
