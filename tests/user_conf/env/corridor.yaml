_target_: riddles.Corridor
cells: 12
