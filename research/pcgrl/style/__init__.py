"""Makes levels for a game file in the style of its examples: drafts them, and repairs them until they play."""
