## Lets policy.gd decide on the episodes in questions.json, and writes its actions at each level of skill
## to answers.json: those that it takes as it was exported, and its best ones.
extends SceneTree

const Policy := preload("res://policy.gd")

var _episodes: Array = JSON.parse_string(FileAccess.get_file_as_string("res://questions.json"))


func _initialize() -> void:
	quit()  # It takes effect afterwards, also if a script error ends this function early.
	var has_skills := "skill" in Policy.new()
	var answers := {"levels": [], "microseconds": []}
	for skill: float in [0.0, 0.5, 1.0] if has_skills else [1.0]:
		var policy: RefCounted = Policy.new()
		if has_skills:
			policy.skill = skill
		var usual := _actions(policy, answers.microseconds)
		policy.deterministic = true
		if has_skills:
			policy.randomness.fill(0.0)
			policy.hesitation.fill(0.0)
		var best := _actions(policy, [])
		if usual.is_empty() or null in usual + best:
			return
		answers.levels.append({"usual": usual, "best": best})
	FileAccess.open("res://answers.json", FileAccess.WRITE).store_string(JSON.stringify(answers, "", false, true))


func _actions(policy: RefCounted, microseconds: Array) -> Array:
	var actions := []
	for episode: Array in _episodes:
		policy.reset()
		for question: Dictionary in episode:
			var started := Time.get_ticks_usec()
			actions.append(policy.act(question.observation, question.mask))
			microseconds.append(Time.get_ticks_usec() - started)
	return actions
