## Paints a generator's levels into this TileMapLayer, and places your scenes.
##
## Its TileSet says which tile is which: by a terrain with the name of the game's tile, or else by a custom data
## layer `name`. Several tiles with one name are variants.
extends TileMapLayer

## By the name of a tile: the scene that is put in the middle of each such cell.
@export var scenes: Dictionary[String, PackedScene] = {}
## Whether to paint the wall that the game's rules imply around the map.
@export var outer_wall := true

var _things: Node2D


## Replaces what was painted before. Each thing becomes a node under `Things`, in a group with its tile's name.
## One without a scene is a Marker2D, which shows its tile. Returns false for a level that has an `error`.
func paint(level: Dictionary) -> bool:
	if level.error:
		push_error("There is no level to paint. %s" % [level.error])
		return false
	if tile_set == null:
		push_error("%s has no TileSet to paint with." % [name])
		return false
	_begin_anew()
	var game: Dictionary = level.game
	var random := RandomNumberGenerator.new()
	random.seed = level.seed
	var named := _tiles_by_name()
	var cells := {}
	for y: int in range(-1, level.map.size() + 1):
		for x: int in range(-1, level.map[0].size() + 1):
			var tile := _tile_at(level, x, y)
			if tile < 0:
				continue
			if tile in game.things or scenes.get(game.tiles[tile]):
				_place(game.tiles[tile], Vector2i(x, y), named)
				tile = game.floor
			cells.get_or_add(tile, []).append(Vector2i(x, y))
	for tile: int in cells:
		if not _fill(cells[tile], game.tiles[tile], named, random) and tile != game.floor:
			push_warning("The TileSet has no terrain or tile with the name %s." % [game.tiles[tile]])
	return true


func _begin_anew() -> void:
	clear()
	if is_instance_valid(_things):
		# They leave their groups now, and not at the end of the frame.
		remove_child(_things)
		_things.queue_free()
	_things = Node2D.new()
	_things.name = "Things"
	add_child(_things)


## The tile of a cell in or around the map, or -1 for none.
func _tile_at(level: Dictionary, x: int, y: int) -> int:
	var is_beside: bool = x < 0 or x == level.map[0].size()
	if not is_beside and 0 <= y and y < level.map.size():
		return level.map[y][x]
	var is_pit: bool = level.game.pits and y == level.map.size()
	return level.game.wall if outer_wall and not is_pit else -1


## By name: the tiles that have it, each with its source, its place in that, and its data.
func _tiles_by_name() -> Dictionary:
	var named := {}
	if tile_set.get_custom_data_layer_by_name("name") < 0:
		return named
	for number in tile_set.get_source_count():
		var id := tile_set.get_source_id(number)
		var source := tile_set.get_source(id) as TileSetAtlasSource
		for index in source.get_tiles_count() if source else 0:
			var place := source.get_tile_id(index)
			for turn in source.get_alternative_tiles_count(place):
				var alternative := source.get_alternative_tile_id(place, turn)
				var data := source.get_tile_data(place, alternative)
				var tile := {"source": id, "place": place, "alternative": alternative, "data": data}
				named.get_or_add(str(data.get_custom_data("name")), []).append(tile)
	return named


## Paints cells as the tile of that name. Returns whether the TileSet has it.
func _fill(cells: Array, tile_name: String, named: Dictionary, random: RandomNumberGenerator) -> bool:
	var variants: Array = named.get(tile_name, [])
	for terrain_set in tile_set.get_terrain_sets_count():
		for terrain in tile_set.get_terrains_count(terrain_set):
			var has_variant := variants.any(func(tile: Dictionary) -> bool:
				return tile.data.terrain_set == terrain_set and tile.data.terrain == terrain)
			if has_variant or tile_set.get_terrain_name(terrain_set, terrain) == tile_name:
				set_cells_terrain_connect(cells, terrain_set, terrain)
				return true
	if variants.is_empty():
		return false
	var chances := PackedFloat32Array(variants.map(func(tile: Dictionary) -> float: return tile.data.probability))
	for cell: Vector2i in cells:
		var tile: Dictionary = variants[maxi(random.rand_weighted(chances), 0)]
		set_cell(cell, tile.source, tile.place, tile.alternative)
	return true


func _place(tile_name: String, cell: Vector2i, named: Dictionary) -> void:
	var scene: PackedScene = scenes.get(tile_name)
	var thing: Node = scene.instantiate() if scene else Marker2D.new()
	if not scene and named.has(tile_name):
		var tile: Dictionary = named[tile_name][0]
		var source := tile_set.get_source(tile.source) as TileSetAtlasSource
		var picture := Sprite2D.new()
		picture.texture = source.texture
		picture.region_enabled = true
		picture.region_rect = source.get_tile_texture_region(tile.place)
		thing.add_child(picture)
	thing.set("position", map_to_local(cell))
	thing.set_meta("tile", tile_name)
	thing.add_to_group(tile_name)
	_things.add_child(thing)
