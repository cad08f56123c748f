"""Generates, selects and judges PCGRL's levels."""
