"""Writes policies for use elsewhere, and checks what it wrote."""
