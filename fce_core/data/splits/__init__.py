"""Splitting a task's images into training, validation and test, once for each fold."""

from fce_core.data.splits.protocols import default_protocol, make_split
from fce_core.data.splits.split import Protocol, Split, SplitPlan

__all__ = ["Protocol", "Split", "SplitPlan", "default_protocol", "make_split"]
