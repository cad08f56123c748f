"""Many runs at once: sweeps, and searches of hyperparameters."""
