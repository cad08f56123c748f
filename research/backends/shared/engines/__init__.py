"""What the backends for Godot, Unity and Unreal share."""
