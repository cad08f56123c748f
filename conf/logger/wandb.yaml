# @package logger.wandb
name: wandb
mode: offline
project: game-rl-lab
entity: null
tags: []
save_best: false
