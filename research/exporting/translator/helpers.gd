static func _new_ints(size: int) -> PackedInt64Array:
	var numbers := PackedInt64Array()
	numbers.resize(size)
	numbers.fill(0)
	return numbers


static func _new_floats(size: int) -> PackedFloat64Array:
	var numbers := PackedFloat64Array()
	numbers.resize(size)
	numbers.fill(0.0)
	return numbers


static func _unpacked(text: String, size: int) -> PackedByteArray:
	return Marshalls.base64_to_raw(text).decompress(size, FileAccess.COMPRESSION_DEFLATE)


# The system's exp, log and tanh differ between machines in their last digit. These three use only operations
# that all machines round alike.


static func _exp(x: float) -> float:
	if x < -40.0:
		return 0.0
	var y := x / 256.0
	y = 1.0 + y * (1.0 + y * (0.5 + y * (1.0 / 6.0 + y * (1.0 / 24.0 + y / 120.0))))
	for _squaring in 8:
		y *= y
	return y


static func _log(x: float) -> float:
	var root := sqrt(sqrt(sqrt(sqrt(sqrt(sqrt(sqrt(sqrt(x))))))))
	var z := (root - 1.0) / (root + 1.0)
	return 512.0 * z * (1.0 + z * z * (1.0 / 3.0 + z * z / 5.0))


static func _tanh(x: float) -> float:
	var small := _exp(-2.0 * absf(x))
	return signf(x) * (1.0 - small) / (1.0 + small)
