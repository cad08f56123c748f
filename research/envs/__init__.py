"""Builds environment stacks from a config, and hands them to SB3."""
