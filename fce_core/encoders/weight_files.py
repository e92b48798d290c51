"""Finding and reading a weights file, and seeing how well it fitted the network."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
from timm.models import clean_state_dict, load_state_dict
from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook

from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

USUAL_NAMES = ("model.safetensors", "pytorch_model.bin")
_OTHER_NAMES = ("pytorch_model.pth", "model.pth", "open_clip_model.safetensors")
_CHECKPOINT_SUFFIXES = (".bin", ".pth", ".pt", ".pth.tar", ".ckpt", ".torch", ".npz")


@dataclass(frozen=True)
class Mismatch:
    missing: list[str]  # keys that the network has and the file lacks
    unexpected: list[str]  # keys that the file has and the network lacks


def find_weights(path: Path) -> Path:
    """The file itself, or the weights file of a folder, such as a downloaded repository."""
    if path.is_file():
        return path
    if not path.is_dir():
        raise FceError(f"The weights file or folder {path} does not exist.")
    for name in (*USUAL_NAMES, *_OTHER_NAMES):
        if (path / name).is_file():
            return path / name
    if any(path.glob("*.index.json")):
        raise FceError(f"The weights in {path} are sharded. Save them again as one file.")
    names = sorted(file.name for file in path.iterdir() if file.is_file())
    safetensors_files = [name for name in names if name.endswith(".safetensors")]
    found = safetensors_files or [name for name in names if name.endswith(_CHECKPOINT_SUFFIXES)]
    if not found:
        raise FceError(f"The folder {path} has no weights file, such as {USUAL_NAMES[0]}.")
    if len(found) > 1:
        raise FceError(f"The folder {path} has several weights files. Name one: {listing(found)}.")
    return path / found[0]


def read_state_dict(file: Path) -> dict[str, Tensor]:
    """From safetensors, or from a PyTorch checkpoint with `weights_only`."""
    # By content, since a link in the hub's cache leads to a file with no suffix.
    with file.open("rb") as opened:
        is_safetensors = opened.read(9)[8:] == b"{"  # the JSON header, after its length
    try:
        if is_safetensors:
            state = clean_state_dict(safetensors.torch.load_file(file))
        else:
            state = load_state_dict(str(file), weights_only=True)
    except Exception as error:  # the unpickler raises whatever a stray byte leads it to
        raise ValueError(
            "it is not a whole safetensors file, or a PyTorch checkpoint of tensors only."
        ) from error
    return state


@contextmanager
def recording_mismatches() -> Iterator[dict[nn.Module, Mismatch]]:
    """What `load_state_dict` finds, for each network that this thread builds within the block.

    timm builds a network and loads it in one call, and only logs the keys that did not match. They
    cannot be compared beforehand, as timm converts the keys of other libraries' checkpoints.
    """
    mismatches: dict[nn.Module, Mismatch] = {}
    watched: set[nn.Module] = set()
    thread = threading.get_ident()

    def record(module: nn.Module, keys: Any) -> None:
        mismatches[module] = Mismatch(keys.missing_keys, keys.unexpected_keys)

    def watch(parent: nn.Module, _name: str, _child: nn.Module) -> None:
        if threading.get_ident() == thread and parent not in watched:
            watched.add(parent)
            hooks.enter_context(parent.register_load_state_dict_post_hook(record))

    with ExitStack() as hooks, register_module_module_registration_hook(watch):
        yield mismatches
