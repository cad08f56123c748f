_target_: sb3_contrib.TRPO
