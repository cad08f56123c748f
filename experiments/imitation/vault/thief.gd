## Has to fetch three keys in turn, and then reach the vault. Only the vault pays.
extends "res://addons/godot_rl_agents/controller/ai_controller_2d.gd"

const SPEED := 0.025
const REACH := 0.08
const TICKS := 240
const KEYS := 3

## How far each key, and the vault, is from the place before.
var task := {"distance": 1.0}

var _to_goal := Vector2.ZERO
var _keys := 0
var _heading := Vector2.ZERO
var _ending := {}


func _ready() -> void:
	super()
	reset()


func _physics_process(_delta: float) -> void:
	if needs_reset:
		reset()
	n_steps += 1
	_to_goal -= SPEED * _heading
	if _to_goal.length() < REACH:
		_keys += 1
		_place_goal()
	var has_won := _keys > KEYS
	if has_won or n_steps == TICKS:
		reward += float(has_won)
		_ending = {"is_success": has_won, "truncated": not has_won, "terminal_obs": get_obs().obs}
		done = true
		reset()


func reset() -> void:
	super()
	_place_goal()
	_keys = 0
	_heading = Vector2.ZERO


func _place_goal() -> void:
	_to_goal = Vector2.from_angle(randf() * TAU) * task.distance


func get_task() -> Dictionary:
	return task


func get_obs() -> Dictionary:
	return {"obs": [_to_goal.x, _to_goal.y, float(_keys) / KEYS]}


func get_reward() -> float:
	return reward


func get_info() -> Dictionary:
	return _ending if done else {}


func get_action_space() -> Dictionary:
	return {"x": {"size": 3, "action_type": "discrete"}, "y": {"size": 3, "action_type": "discrete"}}


## The addon's recorder calls it without an action, and then the script steers.
func set_action(action = null) -> void:
	if action == null:
		_heading = _to_goal.normalized().round()
		return
	task.merge(action.get("new_task", {}), true)
	_heading = Vector2(action.x - 1, action.y - 1)


func get_action() -> Array:
	return [_heading.x + 1, _heading.y + 1]
