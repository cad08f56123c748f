"""The wrappers that choose each episode's task."""
