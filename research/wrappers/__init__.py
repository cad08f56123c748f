"""Wrappers over whole batches. Each built-in is a module whose `Options` are `WrapperOptions`."""
