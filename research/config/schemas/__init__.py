"""The types and descriptions of options. Backends and wrappers keep theirs beside their code."""
