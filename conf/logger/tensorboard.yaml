# @package logger.tensorboard
name: tensorboard
