## Has the members by which the addon's Sync node is known, and spoils the game if it runs.
extends Node

@export var action_repeat := 8


func _ready() -> void:
	connect_to_server()


func connect_to_server() -> void:
	print("Sync ran")
	get_tree().quit(1)
