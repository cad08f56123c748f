"""Turns other trainers' configs into experiment files. No text in them is ever evaluated or imported."""
