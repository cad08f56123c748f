## An agent that has to reach the exit, and may take coins on its way. Runners pass through each other.
extends CharacterBody2D

const Level := preload("res://level.gd")
const RADIUS := 10.0
const SPEED := 240.0
const STICKY_SPEED := 10.0
const TICKS := 900
const OBSERVATION_SIZE := 8
const COIN_REWARD := 0.1
# For each pixel that it gets nearer to the exit. Going back costs as much.
const APPROACH_REWARD := 0.001

var heading := Vector2.ZERO
var is_over := false

var _level: Level
var _ticks := 0
var _way_left := 0.0
var _taken: Array[bool] = []
# The coin that it is touching, or -1.
var _touched := -1


func _init(level: Level) -> void:
	_level = level
	motion_mode = MOTION_MODE_FLOATING
	wall_min_slide_angle = 0.0
	collision_layer = 0
	var collision := CollisionShape2D.new()
	collision.shape = CircleShape2D.new()
	collision.shape.radius = RADIUS
	add_child(collision)
	_taken.resize(Level.COINS.size())
	restart()


func restart() -> void:
	position = Level.START.position + Level.START.size * Vector2(randf(), randf())
	heading = Vector2.ZERO
	is_over = false
	_ticks = 0
	_way_left = _level.way_left(position)
	_taken.fill(false)
	_touched = -1


func tick() -> void:
	if is_over:
		return
	velocity = heading * (STICKY_SPEED if _is_in(_level.sticky, Level.STICKY_RADIUS) else SPEED)
	move_and_slide()
	_ticks += 1
	is_over = _ticks == TICKS or _has_won() or _has_died()


func observe() -> Array:
	var place := position / Vector2(480, 300) - Vector2.ONE
	return [place.x, place.y, signf(position.x - Level.GATE.x)] + _taken.map(func(taken): return float(taken))


func take_reward() -> float:
	var before := _way_left
	_way_left = _level.way_left(position)
	return APPROACH_REWARD * (before - _way_left) + _take_coin() + float(_has_won()) - float(_has_died())


func get_info() -> Dictionary:
	var info := {"position": global_position}
	if is_over:
		var timed_out := not (_has_won() or _has_died())
		info.merge({"is_success": _has_won(), "truncated": timed_out, "terminal_obs": observe()})
	return info


func _take_coin() -> float:
	var before := _touched
	_touched = -1
	for coin in Level.COINS.size():
		if _is_in(Level.COINS[coin], Level.COIN_RADIUS):
			_touched = coin
	if _touched in [-1, before] or _taken[_touched]:
		return 0.0
	_taken[_touched] = _touched != _level.endless_coin
	return COIN_REWARD


func _has_won() -> bool:
	return _is_in(Level.EXIT, Level.EXIT_RADIUS)


func _has_died() -> bool:
	return _is_in(Level.SPIKES, Level.SPIKES_RADIUS)


func _is_in(centre: Vector2, radius: float) -> bool:
	return position.distance_to(centre) < radius


func _draw() -> void:
	draw_circle(Vector2.ZERO, RADIUS, Color("4aa3ff"))
	var number := str(get_index() - 1)
	draw_string(ThemeDB.fallback_font, Vector2(-10, 4), number, HORIZONTAL_ALIGNMENT_CENTER, 20, 11, Color.BLACK)
