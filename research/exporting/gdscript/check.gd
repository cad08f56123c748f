## Lets policy.gd decide on the episodes in questions.json, and writes its actions to answers.json.
extends SceneTree

const Policy := preload("res://policy.gd")


func _initialize() -> void:
	quit()  # It takes effect afterwards, also if a script error ends this function early.
	var policy := Policy.new()
	var actions := []
	var microseconds := []
	for episode: Array in JSON.parse_string(FileAccess.get_file_as_string("res://questions.json")):
		policy.reset()
		for question: Dictionary in episode:
			var started := Time.get_ticks_usec()
			actions.append(policy.act(question.observation, question.mask))
			microseconds.append(Time.get_ticks_usec() - started)
	var answers := {"actions": actions, "microseconds": microseconds}
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers, "", false, true))
