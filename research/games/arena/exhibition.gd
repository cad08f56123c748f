## Matches without a trainer: an exported policy plays side 1, and side 0 moves at random.
extends RefCounted

const Pitch := preload("res://pitch.gd")

var matches := 0
## The policy's wins, draws and losses.
var tally := [0, 0, 0]

var _players := {}  # A policy with its own memory for each pitch.
var _seconds: float


func _init(policy: GDScript, pitches: Array[Pitch], seconds: float) -> void:
	_seconds = seconds
	for pitch in pitches:
		_players[pitch] = policy.new()
		_players[pitch].random.seed = randi()


func decide() -> void:
	for pitch: Pitch in _players:
		if pitch.over:
			matches += 1
			tally[pitch.result + 1] += 1
			pitch.kick_off(_seconds)
			_players[pitch].reset()
		pitch.control(0, {"run": randi() % 3, "sidestep": randi() % 3, "kick": randi() % 2})
		pitch.control(1, _players[pitch].act({"obs": pitch.observe(1)}))
