_target_: parts.Shrinking
learning_starts: 16
buffer_size: 1e2
target_update_interval: 12
