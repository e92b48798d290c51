"""Breast histopathology classifiers, scored on patients that they have never seen."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fce_core.encoders.factory import create_model
    from fce_core.pipeline.loading import load_model
    from fce_core.recipes import Recipe, load_recipe
    from fce_core.runtime.errors import FceError
    from fce_core.training.losses import FocalCosineLoss

__all__ = ["FceError", "FocalCosineLoss", "Recipe", "create_model", "load_model", "load_recipe"]

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Resolved on first use, so that commands which only read the store never import torch.
_MODULES = {
    "FceError": "runtime.errors",
    "FocalCosineLoss": "training.losses",
    "Recipe": "recipes",
    "create_model": "encoders.factory",
    "load_model": "pipeline.loading",
    "load_recipe": "recipes",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
