## One match: two players and a ball. Side 0 attacks the goal on the right, and side 1 the one on the left.
extends RefCounted

const HALF := Vector2(1.0, 0.6)
const PLAYER_RADIUS := 0.07
const BALL_RADIUS := 0.045
const KICK_REACH := 0.16
const TICK := 1.0 / 60.0
const THRUST := 6.0 * TICK
const PLAYER_DRAG := 0.9
const BALL_DRAG := 0.985
const KICK_SPEED := 1.8
const OBSERVATION_SIZE := 14
# Rewards for each unit that the ball moves toward the goal, and that a player moves toward the ball.
const ADVANCE_REWARD := 0.5
const APPROACH_REWARD := 0.2

## What a trainer may change for the next match. The pitch is 1.2 wide.
var task := {"goal_width": 0.6}
var goal_half := 0.3
var players := PackedVector2Array([Vector2.ZERO, Vector2.ZERO])
var speeds := PackedVector2Array([Vector2.ZERO, Vector2.ZERO])
var thrusts := PackedVector2Array([Vector2.ZERO, Vector2.ZERO])
var kicks: Array[bool] = [false, false]
var ball := Vector2.ZERO
var ball_speed := Vector2.ZERO
var ticks_left := 0
var goals: Array[int] = [0, 0]
## 1 if side 0 has scored, and -1 if side 1 has.
var result := 0
var over := false

var _rewarded := PackedFloat64Array([0.0, 0.0])


func kick_off(seconds: float) -> void:
	for side in 2:
		players[side] = Vector2(randf_range(-0.8, -0.3) * _facing(side), randf_range(-0.45, 0.45))
		speeds[side] = Vector2.ZERO
		thrusts[side] = Vector2.ZERO
		kicks[side] = false
	ball = Vector2(randf_range(-0.1, 0.1), randf_range(-0.3, 0.3))
	ball_speed = Vector2.ZERO
	goal_half = task.goal_width / 2.0
	ticks_left = roundi(seconds / TICK)
	result = 0
	over = false
	for side in 2:
		_rewarded[side] = _potential(side)


## Both sides see and steer as if they attacked to the right.
func control(side: int, action: Dictionary) -> void:
	var push := Vector2((action["run"] - 1.0) * _facing(side), action["sidestep"] - 1.0)
	thrusts[side] = push.normalized() * THRUST
	kicks[side] = action["kick"] > 0.5


func observe(side: int) -> Array:
	var mirror := Vector2(_facing(side), 1.0)
	var own := players[side] * mirror
	var values := []
	for vector: Vector2 in [
		own,
		speeds[side] * mirror,
		ball * mirror,
		ball_speed * mirror,
		(ball * mirror - own).limit_length(0.25) * 4.0,
		players[1 - side] * mirror,
		speeds[1 - side] * mirror,
	]:
		values.append(vector.x)
		values.append(vector.y)
	return values


func take_reward(side: int) -> float:
	var before := _rewarded[side]
	_rewarded[side] = _potential(side)
	return _rewarded[side] - before + result * _facing(side)


func tick() -> void:
	if over:
		return
	var limit := HALF - Vector2.ONE * PLAYER_RADIUS
	var push := Vector2.ZERO
	for side in 2:
		speeds[side] = speeds[side] * PLAYER_DRAG + thrusts[side]
		players[side] = (players[side] + speeds[side] * TICK).clamp(-limit, limit)
		if players[side].distance_to(ball) < KICK_REACH:
			push += _touch(side)
	var apart := players[1] - players[0]
	if apart.length() < 2.0 * PLAYER_RADIUS:
		var shift := apart.normalized() * (PLAYER_RADIUS - apart.length() / 2.0)
		players[0] -= shift
		players[1] += shift
	ball_speed = ((ball_speed + push) * BALL_DRAG).limit_length(KICK_SPEED)
	ball += ball_speed * TICK
	_bounce_or_score()
	ticks_left -= 1
	over = result != 0 or ticks_left <= 0


## The change in the ball's speed. Both sides' are added up, so that neither has the last word.
func _touch(side: int) -> Vector2:
	var away := (ball - players[side]).normalized()
	var overlap := PLAYER_RADIUS + BALL_RADIUS - players[side].distance_to(ball)
	var wanted := ball_speed.dot(away)
	if kicks[side]:
		wanted = KICK_SPEED
	elif overlap > 0.0:
		wanted = maxf(wanted, speeds[side].dot(away) + overlap / TICK / 4.0)
	return away * (wanted - ball_speed.dot(away))


func _bounce_or_score() -> void:
	var limit := HALF - Vector2.ONE * BALL_RADIUS
	if absf(ball.x) > limit.x:
		if absf(ball.y) < goal_half:
			result = int(signf(ball.x))
			goals[0 if result > 0 else 1] += 1
			return
		ball_speed.x = -0.8 * signf(ball.x) * absf(ball_speed.x)
	if absf(ball.y) > limit.y:
		ball_speed.y = -0.8 * signf(ball.y) * absf(ball_speed.y)
	ball = ball.clamp(-limit, limit)


func _potential(side: int) -> float:
	return ADVANCE_REWARD * ball.x * _facing(side) - APPROACH_REWARD * players[side].distance_to(ball)


func _facing(side: int) -> float:
	return 1.0 - 2.0 * side
