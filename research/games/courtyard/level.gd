## Two yards with a gate between them, and the faults that were planted for a playtest to find.
## It draws the level as it was meant, so none of the faults can be seen.
extends StaticBody2D

const WALLS: Array[Rect2] = [
	Rect2(24, 24, 912, 16), Rect2(24, 560, 912, 16), Rect2(24, 24, 16, 552), Rect2(920, 24, 16, 552),
	Rect2(472, 24, 16, 396), Rect2(180, 270, 120, 16), Rect2(640, 170, 16, 130),
]
const START := Rect2(80, 80, 120, 120)
const GATE := Vector2(480, 440)
const EXIT := Vector2(850, 110)
const SPIKES := Vector2(700, 400)
const COINS: Array[Vector2] = [
	Vector2(380, 100), Vector2(370, 370), Vector2(110, 490), Vector2(850, 500), Vector2(780, 250),
]
const EXIT_RADIUS := 36.0
const SPIKES_RADIUS := 36.0
const COIN_RADIUS := 24.0
const STICKY_RADIUS := 36.0
const NOWHERE := Vector2(-1e6, -1e6)
## Where the floor holds runners, which piece of a wall has no collision, and which coin is never used up.
const FAULTS := {
	"none": {"sticky": NOWHERE, "hole": Rect2(NOWHERE, Vector2.ZERO), "coin": -1},
	"inner": {"sticky": Vector2(250, 440), "hole": Rect2(472, 200, 16, 32), "coin": 3},
	"outer": {"sticky": Vector2(570, 120), "hole": Rect2(300, 560, 32, 16), "coin": 0},
}

var sticky: Vector2
var endless_coin: int


func _init(faults: String) -> void:
	sticky = FAULTS[faults].sticky
	endless_coin = FAULTS[faults].coin
	var hole: Rect2 = FAULTS[faults].hole
	for wall in WALLS:
		if wall.encloses(hole):
			var along := Vector2.RIGHT if wall.size.x > wall.size.y else Vector2.DOWN
			_add_wall(Rect2(wall.position, hole.end - wall.position - hole.size * along))
			var rest := hole.position + hole.size * along
			_add_wall(Rect2(rest, wall.end - rest))
		else:
			_add_wall(wall)


## About how far it is to the exit, by way of the gate.
func way_left(from: Vector2) -> float:
	if from.x < GATE.x:
		return from.distance_to(GATE) + GATE.distance_to(EXIT)
	return from.distance_to(EXIT)


func _add_wall(wall: Rect2) -> void:
	var collision := CollisionShape2D.new()
	collision.shape = RectangleShape2D.new()
	collision.shape.size = wall.size
	collision.position = wall.get_center()
	add_child(collision)


func _draw() -> void:
	draw_rect(Rect2(24, 24, 912, 552), Color("2f4a3a"))
	for wall in WALLS:
		draw_rect(wall, Color("a9a29a"))
	draw_circle(EXIT, EXIT_RADIUS, Color("4fd18b"))
	draw_circle(SPIKES, SPIKES_RADIUS, Color("c2403a"))
	for coin in COINS:
		draw_circle(coin, COIN_RADIUS / 2, Color("ffd24a"))
