"""Bags of vectors, and computing those that are not yet stored."""
