"""Sources of environments. Each built-in is a module or a package whose `Options` are a `Backend`."""
