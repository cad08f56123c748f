# @package logger.wandb
name: wandb
mode: offline
project: game-rl-lab
entity: null
tags: []
