## Lets policy.gd decide on the episodes in questions.json, and writes its actions to answers.json:
## those that it takes as it was exported, and its best ones.
extends SceneTree

const Policy := preload("res://policy.gd")


func _initialize() -> void:
	quit()  # It takes effect afterwards, also if a script error ends this function early.
	var policy := Policy.new()
	var episodes: Array = JSON.parse_string(FileAccess.get_file_as_string("res://questions.json"))
	var microseconds := []
	var answers := {"microseconds": microseconds}
	for way in ["usual", "best"]:
		answers[way] = []
		for episode: Array in episodes:
			policy.reset()
			for question: Dictionary in episode:
				var started := Time.get_ticks_usec()
				answers[way].append(policy.act(question.observation, question.mask))
				microseconds.append(Time.get_ticks_usec() - started)
		policy.deterministic = true
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers, "", false, true))
