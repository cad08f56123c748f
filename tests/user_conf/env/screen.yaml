_target_: toys.Screen
