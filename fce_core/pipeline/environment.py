"""What a run records so that it can be repeated."""

import platform
from importlib.metadata import version
from pathlib import Path

import torch

import fce_core
from fce_core.runtime.devices import device_name
from fce_core.runtime.digests import file_digest, fingerprint

_LIBRARIES = ("fce", "torch", "torchvision", "timm", "scikit-learn", "numpy", "pillow")


def describe_environment(device: torch.device) -> dict[str, str]:
    # A digest of the source names the code in a checkout with edits as well as in a wheel.
    sources = sorted(Path(fce_core.__file__).parent.rglob("*.py"))
    return {
        "device": device_name(device),
        "code": fingerprint([file_digest(path) for path in sources]),
        "python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
    }
