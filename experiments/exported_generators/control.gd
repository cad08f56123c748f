## Times slices in which a loop only watches the clock, to show how often the machine itself makes one late.
extends SceneTree

const Measure := preload("measure.gd")
const SLICES := 5000


func _initialize() -> void:
	quit()
	var slices := range(SLICES).map(func(_turn: int) -> Array: return Measure.timed(_watch_the_clock))
	var whole := slices.map(func(slice: Array) -> float: return slice[0])
	var without_waits := slices.map(func(slice: Array) -> float: return slice[0] - slice[1])
	for times: Array in [whole, without_waits]:
		var late := times.filter(func(time: float) -> bool: return time > 5)
		print("%d of %d slices were over 5 ms, and the longest took %.2f." % [late.size(), SLICES, times.max()])


func _watch_the_clock() -> void:
	var deadline := Time.get_ticks_usec() + int(1000 * Measure.SLICE_MILLISECONDS)
	while Time.get_ticks_usec() <= deadline:
		pass
