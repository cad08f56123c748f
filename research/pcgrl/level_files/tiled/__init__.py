"""Maps of the Tiled editor, in its XML and JSON formats."""
