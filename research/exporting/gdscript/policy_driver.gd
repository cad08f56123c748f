## Lets a policy that Game RL Lab exported play the controllers of the Godot RL Agents addon.
##
## Add it to a scene, and set Policy. It takes over from the scene's Sync node, which may stay or go.
extends Node

## A controller's episode has ended, with this sum of rewards.
signal episode_ended(controller: Node, total_reward: float)

const HUMAN_MODE := 1  # In the controllers' ControlModes.

## The script that `research.export target=gdscript` wrote.
@export var policy: GDScript
## From 0 for easy to 1 for hard, if the policy was exported with skills=true. It may change at any time.
@export_range(0.0, 1.0) var skill := 1.0
## Always take the best action. Otherwise the policy chooses as it was exported to.
@export var deterministic := false
## Drive only the controllers with this Policy Name. Empty drives all that are not in Human mode.
@export var policy_name := ""
## Physics ticks from one decision to the next. 0 takes those of training.
@export var action_repeat := 0

var _players := {}  # A policy with its own memory for each controller.
var _totals := {}
var _ticks := 0


func _enter_tree() -> void:
	# A trainer passes both, and then the Sync node stays in charge. A game may have a --port of its own.
	if _has_argument("--port=") and _has_argument("--env_seed="):
		process_mode = PROCESS_MODE_DISABLED
		return
	var sync_repeat := _take_over_from_sync()
	if policy == null:
		_give_up("Set its Policy to the exported script.")
		return
	if skill < 1.0 and "skill" not in policy.new():
		_give_up("Its policy has only one Skill, which is 1. Export it with skills=true.")
		return
	for known: int in [action_repeat, policy.ACTION_REPEAT, sync_repeat]:
		if known > 0:
			action_repeat = known
			return
	_give_up("Set its Action Repeat to that of the Sync node in training.")


func _physics_process(_delta: float) -> void:
	if _ticks % action_repeat == 0:
		_decide()
	_ticks += 1


func _decide() -> void:
	var controllers := get_tree().get_nodes_in_group("AGENT").filter(_is_driven)
	# All look before any acts, as they did in training.
	var actions := controllers.map(_action_of)
	for index in controllers.size():
		if actions[index] == null:
			_give_up("Its policy does not fit %s." % controllers[index].get_path())
			return
		controllers[index].set_action(actions[index])


func _action_of(controller: Node) -> Variant:
	if not _players.has(controller):
		_adopt(controller)
	var player: RefCounted = _players[controller]
	var observation: Dictionary = controller.get_obs()
	_totals[controller] += controller.get_reward()
	controller.zero_reward()
	if controller.get_done():
		controller.set_done_false()
		player.reset()
		episode_ended.emit(controller, _totals[controller])
		_totals[controller] = 0.0
	if "skill" in player:
		player.skill = skill
	return player.act(observation)


func _adopt(controller: Node) -> void:
	_players[controller] = policy.new()
	if deterministic:
		_players[controller].deterministic = true
	_totals[controller] = 0.0
	controller.set_heuristic("model")
	controller.needs_reset = true  # A trainer begins in the same way.
	controller.tree_exited.connect(_forget.bind(controller), CONNECT_ONE_SHOT)


func _forget(controller: Node) -> void:
	_players.erase(controller)
	_totals.erase(controller)


func _has_argument(beginning: String) -> bool:
	return Array(OS.get_cmdline_args()).any(func(word: String) -> bool: return word.begins_with(beginning))


func _is_driven(controller: Node) -> bool:
	if controller.get("control_mode") == HUMAN_MODE:
		return false
	return policy_name.is_empty() or controller.get("policy_name") == policy_name


## The Sync node would wait for a trainer, and speed the game up. Returns its Action Repeat, or 0.
func _take_over_from_sync() -> int:
	for node in get_tree().root.find_children("*", "", true, false):
		if node.has_method("connect_to_server") and "action_repeat" in node:
			node.process_mode = PROCESS_MODE_DISABLED
			var ticks: int = node.action_repeat
			node.set_script(null)
			return ticks
	return 0


func _give_up(advice: String) -> void:
	push_error("%s cannot play. %s" % [get_path(), advice])
	process_mode = PROCESS_MODE_DISABLED
