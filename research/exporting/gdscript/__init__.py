"""`target=gdscript`: a policy as one script that plain Godot runs.

operations    the operations of torch that GDScript can stand for
program       turns the traced function into GDScript's statements and constants
script        makes one decision a function of flat tensors, and fills in `policy.gd.jinja`
trial         holds the script to the policy in Godot, with `check.gd`
policy_driver.gd   the node that lets the script play the addon's controllers
"""
