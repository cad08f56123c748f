# Opens each scene of res://rooms.json, lets a body jump and then walk right in it, and writes what happened.
extends SceneTree


func _initialize():
	var reports := {}
	for path in JSON.parse_string(FileAccess.get_file_as_string("res://rooms.json")):
		var level: TileMapLayer = load(path).instantiate()
		root.add_child(level)
		await physics_frame
		reports[path] = describe(level)
		if get_first_node_in_group("hero"):
			reports[path].merge(await walk(level))
		level.free()
	FileAccess.open("res://reports.json", FileAccess.WRITE).store_string(JSON.stringify(reports))
	quit()


func describe(level: TileMapLayer) -> Dictionary:
	var cells := []
	for cell in level.get_used_cells():
		var data := level.get_cell_tile_data(cell)
		var joins := []
		if data.terrain_set >= 0:
			for side in [12, 0, 4, 8]:  # Clockwise from the top.
				joins.append(data.get_terrain_peering_bit(side) >= 0)
		cells.append([cell.x, cell.y, data.get_custom_data("name"), joins])
	var things := []
	for thing in level.get_node("Things").get_children():
		var cell := level.local_to_map(thing.position)
		var is_grouped := thing.is_in_group(thing.get_meta("tile"))
		things.append([cell.x, cell.y, thing.get_meta("tile"), thing.get_class(), is_grouped, thing.get_meta("properties", {})])
	return {"cells": cells, "things": things, "tile_set": level.tile_set.resource_path}


# Positions are those of the body's bottom right corner, in cells.
func walk(level: TileMapLayer) -> Dictionary:
	var cell := float(level.tile_set.tile_size.x)
	var body := CharacterBody2D.new()
	var box := CollisionShape2D.new()
	box.shape = RectangleShape2D.new()
	box.shape.size = Vector2.ONE * cell / 2
	body.add_child(box)
	body.position = get_first_node_in_group("hero").position
	level.add_child(body)
	var report := {"at_flag": false}
	for phase in ["stands", "lands", "stops"]:
		body.velocity.y = -18 * cell if phase == "lands" else 0.0
		for frame in 120:
			await physics_frame
			body.velocity = Vector2(8 * cell if phase == "stops" else 0.0, body.velocity.y + 0.8 * cell)
			body.move_and_slide()
			var flag := level.local_to_map(get_first_node_in_group("flag").position)
			report.at_flag = report.at_flag or (body.is_on_floor() and level.local_to_map(body.position) == flag)
		var corner := body.position / cell + Vector2.ONE / 4
		report[phase] = [corner.x, corner.y]
	return report
