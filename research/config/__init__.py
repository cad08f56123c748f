"""Schemas, composition and validation."""
