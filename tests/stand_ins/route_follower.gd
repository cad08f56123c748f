## Plays the endless platformer with the arrow keys, along each room's route, and quits after three rooms.
extends Node

const ROOMS := 3
const NEAR := 2.5
const MOST_TICKS := 20_000

var _number := 0
var _hero: Node2D
var _place := 0


func _init() -> void:
	process_physics_priority = -1
	seed(int(OS.get_cmdline_user_args()[0]))


func _physics_process(_delta: float) -> void:
	var main := get_node("/root/Main")
	var hero: Node2D = get_tree().get_first_node_in_group("hero")
	if main.number > ROOMS or Engine.get_physics_frames() > MOST_TICKS:
		print("finished ", main.number - 1, " and stopped at move ", _place)
		get_tree().quit()
	if hero == null:
		return
	if hero != _hero:
		print("died" if main.number == _number else "room " + JSON.stringify(main.room.map))
		_number = main.number
		_hero = hero
		_place = 0
	var way := Vector2.ZERO
	while _place < main.room.route.size() and not way:
		var cell: Vector2i = main.room.route[_place]
		var rises: bool = _place > 0 and cell.y < main.room.route[_place - 1].y
		way = _way_to(main.get_node("Room").map_to_local(cell) - hero.position, rises)
		_place += int(not way)
	for action: String in ["left", "right", "up", "down"]:
		Input.action_release("ui_" + action)
	if way:
		Input.action_press("ui_" + {Vector2.LEFT: "left", Vector2.RIGHT: "right", Vector2.UP: "up", Vector2.DOWN: "down"}[way])


## A hero who stands is a little below the middle of his cell, so he rises only where the route does.
func _way_to(gap: Vector2, rises: bool) -> Vector2:
	if absf(gap.x) > NEAR:
		return Vector2(signf(gap.x), 0)
	return Vector2(0, signf(gap.y)) if gap.y > NEAR or (rises and gap.y < -NEAR) else Vector2.ZERO
