# The spaces of ML-Agents' Hallway, without the game.
_target_: experiments.imitation.stand_ins.SpacesOnly
sensors: [105, 3]
n_options: 5
