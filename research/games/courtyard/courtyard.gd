## Runs many runners in one level, in lockstep with a trainer.
## It takes the addon's arguments, and those of its own that docs/playtesting-games.md lists.
extends Node2D

const Link := preload("res://link.gd")
const Level := preload("res://level.gd")
const Runner := preload("res://runner.gd")

var _settings := {"port": 11008, "env_seed": 1, "action_repeat": 4, "speedup": 1, "runners": 32, "faults": "inner"}
var _link := Link.new()
var _runners: Array[Runner] = []
var _ticks_to_go := 0
var _owes_step := false


func _ready() -> void:
	for argument in OS.get_cmdline_args():
		var words := argument.trim_prefix("--").split("=", true, 1)
		if words.size() == 2 and _settings.has(words[0]):
			_settings[words[0]] = words[1] if _settings[words[0]] is String else words[1].to_float()
	if _settings.faults not in Level.FAULTS:
		_quit(1, "faults should be one of: %s." % ", ".join(Level.FAULTS.keys()))
		return
	seed(int(_settings.env_seed))
	Engine.time_scale = _settings.speedup
	Engine.physics_ticks_per_second = roundi(60 * _settings.speedup)
	var level := Level.new(_settings.faults)
	add_child(level)
	for index in int(_settings.runners):
		_runners.append(Runner.new(level))
		add_child(_runners[index])
	if not _link.open(int(_settings.port)):
		_quit(1, "No trainer listens on port %d." % _settings.port)


func _physics_process(_delta: float) -> void:
	if _ticks_to_go == 0:
		if _owes_step:
			_report_step()
		_serve_until_action()
		_ticks_to_go = int(_settings.action_repeat)
	_ticks_to_go -= 1
	for runner in _runners:
		runner.tick()


func _serve_until_action() -> void:
	while true:
		var message := _link.receive()
		match message["type"]:
			"env_info":
				_describe()
			"reset":
				for runner in _runners:
					runner.restart()
				_link.send({"type": "reset", "obs": _observations()})
			"action":
				for index in _runners.size():
					var action: Dictionary = message["action"][index]
					_runners[index].heading = Vector2(action.x - 1, action.y - 1).normalized()
				_owes_step = true
				return
			"call":
				_link.send({"type": "call", "returns": []})
			"close":
				_quit(0)
				return


func _describe() -> void:
	var choice := {"size": 3, "action_type": "discrete"}
	_link.send({
		"type": "env_info",
		"observation_space": {"obs": {"size": [Runner.OBSERVATION_SIZE], "space": "box"}},
		"action_space": {"x": choice, "y": choice},
		"n_agents": _runners.size(),
	})


func _report_step() -> void:
	var step := {"type": "step", "reward": [], "done": [], "info": []}
	for runner in _runners:
		step.reward.append(runner.take_reward())
		step.done.append(runner.is_over)
		step.info.append(runner.get_info())
		if runner.is_over:
			runner.restart()
	step.obs = _observations()
	_link.send(step)


func _observations() -> Array:
	return _runners.map(func(runner): return {"obs": runner.observe()})


func _quit(code: int, reason := "") -> void:
	if reason:
		printerr(reason)
	set_physics_process(false)
	get_tree().quit(code)
