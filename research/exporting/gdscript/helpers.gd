static func _zeros(size: int) -> PackedFloat64Array:
	var values := PackedFloat64Array()
	values.resize(size)
	values.fill(0.0)
	return values


static func _take(values: PackedFloat64Array, places: PackedInt32Array) -> PackedFloat64Array:
	var result := PackedFloat64Array()
	for place in places:
		result.append(values[place])
	return result


static func _sum(values: PackedFloat64Array, group_size: int) -> PackedFloat64Array:
	var result := PackedFloat64Array()
	for start in range(0, values.size(), group_size):
		var total := 0.0
		for i in range(start, start + group_size):
			total += values[i]
		result.append(total)
	return result


static func _argmax(values: PackedFloat64Array, group_size: int) -> PackedFloat64Array:
	var result := PackedFloat64Array()
	for start in range(0, values.size(), group_size):
		var best := start
		for i in range(start + 1, start + group_size):
			if values[i] > values[best]:
				best = i
		result.append(best - start)
	return result


static func _amax(values: PackedFloat64Array, group_size: int) -> PackedFloat64Array:
	var result := _argmax(values, group_size)
	for group in result.size():
		result[group] = values[group * group_size + int(result[group])]
	return result


## Formula 7.1.26 of Abramowitz and Stegun, which errs by less than 2e-7.
static func _erf(x: float) -> float:
	var t := 1.0 / (1.0 + 0.3275911 * absf(x))
	var series := t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
	return signf(x) * (1.0 - series * exp(-x * x))


# The weights, which all agents share. A Projection is a 4x4 block of a layer's matrix.
