## The game's end of the Godot RL Agents protocol: JSON objects behind their length, over TCP.
extends RefCounted

const CONNECT_MSEC := 5000

var _stream := StreamPeerTCP.new()


func open(port: int) -> bool:
	# Some trainers start to listen only after they have launched the game.
	var deadline := Time.get_ticks_msec() + CONNECT_MSEC
	while Time.get_ticks_msec() < deadline:
		if _stream.get_status() != StreamPeerTCP.STATUS_CONNECTING:
			_stream = StreamPeerTCP.new()
			_stream.connect_to_host("127.0.0.1", port)
		OS.delay_msec(10)
		_stream.poll()
		if _stream.get_status() == StreamPeerTCP.STATUS_CONNECTED:
			_stream.set_no_delay(true)
			return true
	return false


## Blocks until the next message. A closed connection reads as "close".
func receive() -> Dictionary:
	var header := _stream.get_data(4)
	if header[0] != OK:
		return {"type": "close"}
	var body := _stream.get_data(header[1].decode_u32(0))
	return JSON.parse_string(body[1].get_string_from_utf8()) if body[0] == OK else {"type": "close"}


func send(message: Dictionary) -> void:
	var body := JSON.stringify(message, "", false).to_utf8_buffer()
	var frame := PackedByteArray([0, 0, 0, 0])
	frame.encode_u32(0, body.size())
	_stream.put_data(frame + body)
