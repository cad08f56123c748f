## Matches without a trainer: an exported policy plays side 1. Side 0 moves at random, or by that policy too.
extends RefCounted

const Pitch := preload("res://pitch.gd")

var matches := 0
## The policy's wins, draws and losses.
var tally := [0, 0, 0]

var _players := {}  # For each pitch, by side, a policy with its own memory.
var _seconds: float


## `skills` has one for each side that the policy plays.
func _init(policy: GDScript, pitches: Array[Pitch], seconds: float, skills: Dictionary) -> void:
	_seconds = seconds
	for pitch in pitches:
		_players[pitch] = {}
		for side: int in skills:
			var player: RefCounted = policy.new()
			player.random.seed = randi()
			player.set("skill", skills[side])
			_players[pitch][side] = player


func decide() -> void:
	for pitch: Pitch in _players:
		if pitch.over:
			matches += 1
			tally[pitch.result + 1] += 1
			pitch.kick_off(_seconds)
			for player: RefCounted in _players[pitch].values():
				player.reset()
		pitch.control(0, {"run": randi() % 3, "sidestep": randi() % 3, "kick": randi() % 2})
		for side: int in _players[pitch]:
			pitch.control(side, _players[pitch][side].act({"obs": pitch.observe(side)}))
