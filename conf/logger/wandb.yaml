# @package logger.wandb
name: wandb
mode: auto
project: game-rl-lab
entity: null
tags: []
save_best: false
