## Makes a level for each seed in questions.json, at once and then in slices, and writes them with their times.
extends SceneTree

const SLICE_MILLISECONDS := 4.0


func _initialize() -> void:
	quit()
	var script: GDScript = load("res://generator.gd")
	var started := Time.get_ticks_usec()
	var generator: RefCounted = script.new()
	var answers := {"new": _milliseconds_since(started), "levels": []}
	for level_seed: int in JSON.parse_string(FileAccess.get_file_as_string("res://questions.json")):
		started = Time.get_ticks_usec()
		var level: Dictionary = generator.generate(level_seed)
		var whole := _milliseconds_since(started)

		var slices := [timed(generator.begin.bind(level_seed))]
		while generator.level.is_empty():
			slices.append(timed(generator.advance.bind(SLICE_MILLISECONDS)))
		answers.levels.append({
			"map": level.map,
			"route": level.route.map(func(cell: Vector2i) -> Array: return [cell.x, cell.y]),
			"milliseconds": whole,
			"slices": slices,
			"same in slices": generator.level == level,
		})
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers))


## The milliseconds of a call, and for how many of those Linux gave the core to another process.
static func timed(work: Callable) -> Array:
	var waited := _waited_milliseconds()
	var started := Time.get_ticks_usec()
	work.call()
	return [_milliseconds_since(started), _waited_milliseconds() - waited]


static func _waited_milliseconds() -> float:
	return FileAccess.open("/proc/thread-self/schedstat", FileAccess.READ).get_line().split(" ")[1].to_int() / 1e6


static func _milliseconds_since(started: int) -> float:
	return (Time.get_ticks_usec() - started) / 1000.0
