"""Timings of FCE beside its yardsticks."""
