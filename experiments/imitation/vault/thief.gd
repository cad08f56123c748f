## Has to fetch a key and then reach the vault, in the open. Only that pays, and only once.
extends "res://addons/godot_rl_agents/controller/ai_controller_2d.gd"

const SPEED := 0.025
const REACH := 0.08
const TICKS := 160

## How far the key is from the start, and the vault from the key.
var task := {"distance": 1.0}

var _to_key := Vector2.ZERO
var _to_vault := Vector2.ZERO
var _has_key := false
var _heading := Vector2.ZERO
var _ending := {}


func _ready() -> void:
	super()
	reset()


func _physics_process(_delta: float) -> void:
	if needs_reset:
		reset()
	n_steps += 1
	_to_key -= SPEED * _heading
	_to_vault -= SPEED * _heading
	_has_key = _has_key or _to_key.length() < REACH
	var has_won := _has_key and _to_vault.length() < REACH
	if has_won or n_steps == TICKS:
		reward += float(has_won)
		_ending = {"is_success": has_won, "truncated": not has_won, "terminal_obs": get_obs().obs}
		done = true
		reset()


func reset() -> void:
	super()
	_to_key = Vector2.from_angle(randf() * TAU) * task.distance
	_to_vault = _to_key + Vector2.from_angle(randf() * TAU) * task.distance
	_has_key = false
	_heading = Vector2.ZERO


func get_task() -> Dictionary:
	return task


func get_obs() -> Dictionary:
	var to_key := Vector2.ZERO if _has_key else _to_key
	return {"obs": [to_key.x, to_key.y, _to_vault.x, _to_vault.y, float(_has_key)]}


func get_reward() -> float:
	return reward


func get_info() -> Dictionary:
	return _ending if done else {}


func get_action_space() -> Dictionary:
	return {"x": {"size": 3, "action_type": "discrete"}, "y": {"size": 3, "action_type": "discrete"}}


## The addon's recorder calls it without an action, and then the script steers.
func set_action(action = null) -> void:
	if action == null:
		var goal := _to_vault if _has_key else _to_key
		_heading = goal.normalized().round()
		return
	task.merge(action.get("new_task", {}), true)
	_heading = Vector2(action.x - 1, action.y - 1)


func get_action() -> Array:
	return [_heading.x + 1, _heading.y + 1]
