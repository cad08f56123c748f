## Runs several matches, in lockstep with a trainer or by itself, and draws the first.
## It takes the addon's arguments, and those of its own that docs/godot.md lists.
extends Node2D

const Link := preload("res://link.gd")
const Pitch := preload("res://pitch.gd")
const Exhibition := preload("res://exhibition.gd")
const SCALE := 430.0
const CENTRE := Vector2(480, 322)
const COLOURS: Array[Color] = [Color("4aa3ff"), Color("ff8a4a")]
const CHALK := Color("d9ead9")

var _settings := {
	"port": 11008, "env_seed": 1, "action_repeat": 8, "speedup": 1,
	"pitches": 16, "seconds": 20, "human": "false", "policy": "", "matches": 0, "skill": 1, "rival_skill": -1,
}
var _exhibition: Exhibition
var _link := Link.new()
var _pitches: Array[Pitch] = []
var _ticks_to_go := 0
var _owes_step := false
var _played := {}


func _ready() -> void:
	for argument in OS.get_cmdline_args():
		var words := argument.trim_prefix("--").split("=", true, 1)
		if words.size() == 2 and _settings.has(words[0]):
			_settings[words[0]] = words[1] if _settings[words[0]] is String else words[1].to_float()
	seed(int(_settings.env_seed))
	Engine.time_scale = _settings.speedup
	Engine.physics_ticks_per_second = roundi(60 * _settings.speedup)
	for index in int(_settings.pitches):
		_pitches.append(Pitch.new())
		_pitches[index].kick_off(_settings.seconds)
	set_process(DisplayServer.get_name() != "headless")
	if _settings.policy:
		_begin_exhibition(load(_settings.policy))
	elif not _link.open(int(_settings.port)):
		printerr("No trainer listens on port %d." % _settings.port)
		_quit(1)


func _physics_process(_delta: float) -> void:
	if _ticks_to_go == 0:
		if _exhibition:
			_play_exhibition()
		else:
			if _owes_step:
				_report_step()
			_serve_until_action()
		_ticks_to_go = int(_settings.action_repeat)
	_ticks_to_go -= 1
	if _settings.human == "true":
		_played = _keyboard_action()
		_pitches[0].control(0, _played)
	for pitch in _pitches:
		pitch.tick()


func _begin_exhibition(policy: GDScript) -> void:
	if policy == null:
		_quit(1)
		return
	var skills := {1: _settings.skill}
	if _settings.rival_skill >= 0:
		skills[0] = _settings.rival_skill
	if _settings.skill < 1 and "skill" not in policy.new():
		printerr("This policy has only one skill. Export it with skills=true.")
		_quit(1)
		return
	_exhibition = Exhibition.new(policy, _pitches, _settings.seconds, skills)
	if policy.ACTION_REPEAT > 0:
		_settings.action_repeat = policy.ACTION_REPEAT


func _play_exhibition() -> void:
	_exhibition.decide()
	if _settings.matches > 0 and _exhibition.matches >= _settings.matches:
		print("The policy won %d, drew %d and lost %d." % _exhibition.tally)
		_quit(0)


func _keyboard_action() -> Dictionary:
	return {
		"run": signf(Input.get_axis("ui_left", "ui_right")) + 1.0,
		"sidestep": signf(Input.get_axis("ui_up", "ui_down")) + 1.0,
		"kick": float(Input.is_action_pressed("ui_accept")),
	}


func _serve_until_action() -> void:
	while true:
		var message := _link.receive()
		match message["type"]:
			"env_info":
				_describe()
			"reset":
				var observations := []
				for pitch in _pitches:
					pitch.kick_off(_settings.seconds)
					observations.append_array([{"obs": pitch.observe(0)}, {"obs": pitch.observe(1)}])
				_link.send({"type": "reset", "obs": observations})
			"action":
				for agent in 2 * _pitches.size():
					var action: Dictionary = message["action"][agent]
					_pitches[agent >> 1].control(agent & 1, action)
					_pitches[agent >> 1].task.merge(action.get("new_task", {}), true)
				_owes_step = true
				return
			"call":
				# A reset has already cleared what a trainer calls the addon's controllers to clear.
				var returns := [_pitches[0].task] if message["method"] == "get_task" else []
				_link.send({"type": "call", "returns": returns})
			"close":
				_quit(0)
				return


func _describe() -> void:
	var observation := {"obs": {"size": [Pitch.OBSERVATION_SIZE], "space": "box"}}
	var action := {}
	for control: Array in [["run", 3], ["sidestep", 3], ["kick", 2]]:
		action[control[0]] = {"size": control[1], "action_type": "discrete"}
	var agents := range(2 * _pitches.size())
	_link.send({
		"type": "env_info",
		"observation_space": agents.map(func(_agent): return observation),
		"action_space": agents.map(func(_agent): return action),
		"n_agents": agents.size(),
		"agent_policy_names": agents.map(func(_agent): return "shared_policy"),
	})


func _report_step() -> void:
	var step := {"type": "step", "obs": [], "reward": [], "done": [], "info": []}
	for pitch in _pitches:
		for side in 2:
			step.reward.append(pitch.take_reward(side))
			step.done.append(pitch.over)
			step.info.append({} if not pitch.over else {
				"truncated": pitch.result == 0,
				"terminal_obs": pitch.observe(side),
				"outcome": pitch.result * (1 - 2 * side),
			})
		if pitch.over:
			pitch.kick_off(_settings.seconds)
		for side in 2:
			step.obs.append({"obs": pitch.observe(side)})
	if _settings.human == "true":
		# So that the trainer can record what the person did.
		for name: String in _played:
			step.info[0]["played/" + name] = _played[name]
	_link.send(step)


func _quit(code: int) -> void:
	set_physics_process(false)
	get_tree().quit(code)


func _process(_delta: float) -> void:
	queue_redraw()


func _draw() -> void:
	var pitch := _pitches[0]
	var field := Rect2(CENTRE - Pitch.HALF * SCALE, 2 * Pitch.HALF * SCALE)
	draw_rect(field, Color("24603c"))
	draw_rect(field, CHALK, false, 3)
	draw_line(Vector2(CENTRE.x, field.position.y), Vector2(CENTRE.x, field.end.y), CHALK, 2)
	draw_arc(CENTRE, 0.18 * SCALE, 0, TAU, 48, CHALK, 2, true)
	for side in 2:
		var goal := CENTRE + Vector2(2 * side - 1, 0) * (Pitch.HALF.x * SCALE + 8)
		var posts := Vector2(0, pitch.goal_half * SCALE)
		draw_line(goal - posts, goal + posts, COLOURS[side], 16)
		var place := CENTRE + pitch.players[side] * SCALE
		draw_circle(place, Pitch.PLAYER_RADIUS * SCALE, COLOURS[side])
		if pitch.kicks[side]:
			draw_arc(place, Pitch.PLAYER_RADIUS * SCALE + 5, 0, TAU, 32, Color.WHITE, 2, true)
		_write(str(pitch.goals[side]), CENTRE.x + 240 * side - 120, COLOURS[side])
	draw_circle(CENTRE + pitch.ball * SCALE, Pitch.BALL_RADIUS * SCALE, Color.WHITE)
	_write("%d s" % ceili(pitch.ticks_left * Pitch.TICK), CENTRE.x, CHALK)
	if _settings.human == "true":
		var help := "You are blue. The arrows move, and the space bar kicks."
		draw_string(ThemeDB.fallback_font, Vector2(0, 596), help, HORIZONTAL_ALIGNMENT_CENTER, 960, 14, CHALK)


func _write(text: String, x: float, colour: Color) -> void:
	draw_string(ThemeDB.fallback_font, Vector2(x - 100, 44), text, HORIZONTAL_ALIGNMENT_CENTER, 200, 32, colour)
