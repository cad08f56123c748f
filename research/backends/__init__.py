"""Sources of environments.

Each built-in is a module whose `Options` have `make_single()`, `make_batch(n_envs, threads)`, or both.
"""
