"""Metrics, intervals, comparisons and reports, all derived from per-image predictions."""
