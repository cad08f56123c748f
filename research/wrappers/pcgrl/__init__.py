"""The wrappers that read PCGRL's maps and statistics."""
