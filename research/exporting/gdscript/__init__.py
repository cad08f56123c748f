"""`target=gdscript`: a policy as one script that plain Godot runs.

translation   writes a program's steps as GDScript, with `helpers.gd`
script        fills in `policy.gd.jinja`
trial         holds the script to the policy in Godot, with `check.gd`
policy_driver.gd   the node that lets the script play the addon's controllers
"""
