"""The keys that wrappers' states have in a checkpoint, beside the wrappers' labels in the config."""

# Every stack has a monitor, listed or not.
MONITOR_LABEL = "(monitor)"
# Format 1 went by class names. This holds its states that no label could be found for, innermost first.
UNLABELLED = "(unlabelled)"
