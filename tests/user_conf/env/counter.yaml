_target_: toys.Counter
length: 5
