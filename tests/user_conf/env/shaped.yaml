_target_: shaped.Game
