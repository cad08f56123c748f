## Makes the levels in questions.json, and writes them to answers.json, with their times.
## Each has its episodes, with all that the network was given and returned.
extends SceneTree

const Generator := preload("res://generator.gd")
const ENOUGH_MILLISECONDS := 30_000


class Follower:
	extends Generator

	var episodes := []
	var _features := PackedFloat64Array()
	var _scores := PackedFloat64Array()

	func _network(features: PackedFloat64Array) -> PackedFloat64Array:
		var scores := super(features)
		_features.append_array(features)
		_scores.append_array(scores)
		return scores

	func _take_result(
		cells: PackedInt64Array, stats: PackedInt64Array, goals: PackedFloat64Array, route: PackedInt64Array,
		playable: bool, success: bool
	) -> void:
		super(cells, stats, goals, route, playable, success)
		episodes.append({
			"features": Marshalls.raw_to_base64(_features.to_byte_array()),
			"scores": Marshalls.raw_to_base64(_scores.to_byte_array()),
			"cells": cells,
			"stats": stats,
			"playable": playable,
		})
		_features.clear()
		_scores.clear()


func _initialize() -> void:
	quit()  # It takes effect afterwards, also if a script error ends this function early.
	var generator := Follower.new()
	var answers := []
	for question: Dictionary in JSON.parse_string(FileAccess.get_file_as_string("res://questions.json")):
		generator.episodes = []
		var started := Time.get_ticks_usec()
		var level := generator.generate(int(question.seed), question.options)
		level.seconds = (Time.get_ticks_usec() - started) / 1e6
		level.route = level.route.map(func(cell: Vector2i) -> Array: return [cell.x, cell.y])
		level.episodes = generator.episodes
		answers.append(level)
		if Time.get_ticks_msec() > ENOUGH_MILLISECONDS:
			break
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers))
