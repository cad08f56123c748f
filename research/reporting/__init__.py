"""Compares runs: statistics over seeds, figures, tables and one page."""
