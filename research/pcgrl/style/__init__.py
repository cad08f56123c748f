"""Makes levels for a game file in the style of its examples, by drafting and repairing them."""
