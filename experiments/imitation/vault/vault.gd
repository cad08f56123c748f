## Trains many thieves at once. With --record=FILE, the addon records a scripted one instead.
extends Node2D

const Thief := preload("res://thief.gd")
const THIEVES := 32
const RECORDED_EPISODES := 30


func _ready() -> void:
	for argument in OS.get_cmdline_args():
		if argument.begins_with("--record="):
			var thief := Thief.new()
			thief.control_mode = Thief.ControlModes.RECORD_EXPERT_DEMOS
			thief.expert_demo_save_path = argument.trim_prefix("--record=")
			thief.remove_last_episode_key = InputEventKey.new()
			add_child(thief)
			return
	for index in THIEVES:
		add_child(Thief.new())


func _physics_process(_delta: float) -> void:
	if $Sync.demo_trajectories.size() == RECORDED_EPISODES:
		get_tree().quit()
