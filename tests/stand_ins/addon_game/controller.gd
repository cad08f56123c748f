## Has the members of the addon's controllers. It prints each decision as [tick, observation, action].
extends Node

@export var control_mode := 0
@export var number := 0

var heuristic := "human"
var needs_reset := false
var done := false
var reward := 0.0
var ticks := 0
var steps := 0
var seen := {}


func _ready() -> void:
	add_to_group("AGENT")
	if number == 1:
		$"../Driver".episode_ended.connect(func(_who: Node, total: float) -> void: print("return ", total))


func _physics_process(_delta: float) -> void:
	ticks += 1
	if ticks == 40:
		get_tree().quit()


func get_obs() -> Dictionary:
	seen = {"obs": [steps, ticks % 3, -1, number]}
	return seen


func set_action(action: Dictionary) -> void:
	assert(heuristic == "model")
	print("decision ", JSON.stringify([ticks, seen.obs, action]))
	steps = (steps + 1) % 4
	done = steps == 0
	reward += number


func set_heuristic(value: String) -> void:
	heuristic = value


func get_done() -> bool:
	return done


func set_done_false() -> void:
	done = false


func get_reward() -> float:
	return reward


func zero_reward() -> void:
	reward = 0.0
