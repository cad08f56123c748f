## Uses generator.gd and level_painter.gd in each of the ways that the manual shows, and writes what came of it.
extends SceneTree

const Generator := preload("res://generator.gd")
const SMALL := {"size": Vector2i(14, 9)}


func _initialize() -> void:
	create_timer(100).timeout.connect(quit)
	var generator := Generator.new()
	var seen := {"at once": generator.generate(-5, SMALL), "other seed": generator.generate(6, SMALL)}
	seen["in slices"] = await Generator.new().generate_in_slices(-5, SMALL, 4.0)
	seen["on a thread"] = await generator.generate_on_thread(-5, SMALL)

	generator.begin(-5, SMALL)
	seen["busy"] = generator.generate(1).error
	seen["slices"] = 1
	while not generator.advance(0.0 if seen["slices"] < 500 else 4.0):
		seen["slices"] += 1
	seen["by hand"] = generator.level
	Generator.new().begin(1)  # Dropping it must leave nothing behind.

	var pins := {Vector2i(1, 2): "hero", Vector2i(12, 6): 7}
	seen["pinned"] = generator.generate(1, SMALL.merged({"pins": pins, "targets": {&"coin": [2, 2]}}))
	seen["hopeless"] = generator.generate(1, {"size": Vector2i(4, 3), "targets": {"jumps": 20}, "attempts": 1})
	seen["refused"] = [
		{"sise": 3},
		{"size": Vector2i(0, 5)},
		{"size": "large"},
		{"attempts": 0},
		{"targets": {"coins": 3}},
		{"targets": {"coin": [5, 2]}},
		{"targets": {"coin": "many"}},
		{"pins": {Vector2i(24, 0): "hero"}},
		{"pins": {Vector2i(1, 1): "villain"}},
		{"pins": {Vector2i(1, 1): "hero", Vector2i(2, 1): "hero"}},
		{"pins": [[-1, -1], [-1]]},
	].map(func(options: Dictionary) -> String: return generator.generate(1, options).error)

	seen["painted"] = _painted(seen["other seed"], seen["at once"])
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(seen))
	quit()


## The name in each cell with the frame, and the things, after one level has replaced another.
func _painted(before: Dictionary, level: Dictionary) -> Dictionary:
	var layer := preload("res://level_painter.gd").new()
	layer.tile_set = load("res://art/godot/tiles.tres")
	layer.scenes["hero"] = load("res://hero.tscn")
	root.add_child(layer)
	layer.paint(before)
	layer.paint(level)
	var names := []
	for y in range(-1, SMALL.size.y + 1):
		names.append(range(-1, SMALL.size.x + 1).map(func(x: int) -> String:
			return layer.get_cell_tile_data(Vector2i(x, y)).get_custom_data("name")))
	var things := []
	for group: String in level.game.tiles:
		for thing: Node2D in get_nodes_in_group(group):
			var cell := layer.local_to_map(thing.position)
			things.append([group, cell.x, cell.y, thing.get_class()])
	var walls := {}
	for cell in layer.get_used_cells():
		walls[layer.get_cell_atlas_coords(cell)] = true
	layer.free()
	return {"names": names, "things": things, "different tiles": walls.size()}
