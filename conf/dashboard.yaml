project: game-rl-lab
name: Game RL Lab
