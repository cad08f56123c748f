"""Wrappers over whole batches. Each built-in is a module whose `Options` can `wrap` an environment."""
