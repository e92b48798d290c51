"""What a kind of head must supply. `registry.py` lists the kinds."""

from collections.abc import Callable
from dataclasses import dataclass

from fce_core.heads.classifiers import Classifier
from fce_core.heads.examples import Examples

Fit = Callable[[Examples], Classifier]


@dataclass(frozen=True)
class HeadOptions:
    seed: int = 0
    balanced: bool = False  # weigh classes and patients evenly, and regularise
    grid_search: bool = False


@dataclass(frozen=True)
class HeadKind:
    # Chooses the hyperparameters, and returns what fits with them. Both get scaled embeddings.
    # Import scikit-learn inside it, as every command that reads a recipe imports the kinds.
    tune: Callable[[Examples, HeadOptions], Fit]
    # One that is not answers in steps, or with 0 and 1. A temperature would reorder its images by
    # how many zeros each has, so it is neither calibrated nor chosen to serve.
    is_smooth: bool
