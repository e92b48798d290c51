"""A backbone with its pretrained weights, which must be all of its tensors and no others."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.backbones import create_backbone, meta_backbone
from fce_core.encoders.hub import download_first
from fce_core.encoders.presets import find_preset
from fce_core.encoders.transformers_format import timm_state_dict
from fce_core.encoders.weight_files import (
    USUAL_NAMES,
    Mismatch,
    find_weights,
    read_state_dict,
    recording_mismatches,
)
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

_INCEPTION_AUXILIARY_HEAD = "AuxLogits"


def load_backbone(architecture: Architecture, weights: str | Path | None, field: str) -> nn.Module:
    """From `weights`, a file or a folder, or else from where the architecture says they are.

    `field` is the recipe field by which the user can give `weights`.
    """
    config = architecture.config
    if local := weights or config.get("file"):
        file = find_weights(Path(local).expanduser())
        return _from_file(architecture, file, str(file))

    way_out = (
        "Download the weights on a machine that can, and give the file or its folder with "
        f"--set {field}=PATH."
    )
    if repo := config.get("hf_hub_id"):
        names = _hub_filenames(config.get("hf_hub_filename"))
        if (fetched := download_first(repo, names, way_out)) is None:
            raise FceError(f"{repo} has no {' or '.join(names)}.\n{way_out}")
        return _from_file(architecture, fetched, f"{fetched.name} of {repo}")
    if config.get("url"):
        return _from_url(architecture, way_out)
    raise FceError(
        f"timm has no pretrained weights for {architecture.name}. Give yours with "
        f"--set {field}=PATH."
    )


def _hub_filenames(named: str | None) -> list[str]:
    """In timm's order, which takes safetensors in place of a PyTorch checkpoint if it can."""
    if not named or named in USUAL_NAMES:
        return list(USUAL_NAMES)
    if named == "open_clip_pytorch_model.bin":
        return ["open_clip_model.safetensors", named]
    if named.endswith(".bin"):
        return [f"{named.removesuffix('.bin')}.safetensors", named]
    return [named]


def _from_file(architecture: Architecture, file: Path, origin: str) -> nn.Module:
    is_preset = find_preset(architecture.name) is not None
    # A timm model is named by its backbone: the file for `ecsanet` is an EfficientNet's.
    by_name = is_preset or architecture.transformers_type
    model = architecture.name if by_name else architecture.backbone
    wrong = f"{origin} does not hold the weights of {model}"
    try:
        with recording_mismatches() as mismatches:
            config = _file_config(architecture, file)
            backbone: Any = create_backbone(architecture, pretrained=True, **config)
    except FceError:
        raise
    except Exception as error:  # the file readers and timm's converters share no base class
        cause = " ".join(" ".join(str(error).strip().splitlines()[:2]).split())
        raise FceError(f"{wrong}: {cause}") from error
    backbone.pretrained_cfg.pop("state_dict", None)  # a second copy of the weights
    _check_keys(architecture, mismatches.get(backbone), wrong)
    if is_preset:
        _check_patch_size(backbone, config.get("state_dict", {}), wrong)
    return backbone


def _from_url(architecture: Architecture, way_out: str) -> nn.Module:
    """For the few of timm's models whose weights are not on the hub."""
    url = architecture.config["url"]
    try:
        with recording_mismatches() as mismatches:
            backbone = create_backbone(architecture, pretrained=True)
    except Exception as error:  # the downloader, timm and the file reader share no base class
        cause = str(error).strip().partition("\n")[0]
        raise FceError(f"Cannot load the weights at {url}: {cause}\n{way_out}") from error
    wrong = f"{url} does not hold the weights of {architecture.name}"
    _check_keys(architecture, mismatches.get(backbone), wrong)
    return backbone


def _file_config(architecture: Architecture, file: Path) -> dict[str, Any]:
    """What makes timm load this file. It then renames layers and resizes position embeddings."""
    # With the `source` of an hf-hub: or local-dir: model, timm would pass over the file. With no
    # classes or no `classifier` in the file's description, it would refuse a head that we drop.
    classifier = architecture.config.get("classifier") or ()
    config: dict[str, Any] = {"source": "", "num_classes": 1, "classifier": classifier}
    if file.suffix == ".npz":
        return config | {"file": str(file), "custom_load": True}
    state = read_state_dict(file)
    if architecture.transformers_type:
        state = timm_state_dict(state, architecture)
        # The position embeddings have this size now, and timm must not resize them again.
        config["input_size"] = (3, *architecture.input_size)
    if not state:  # given an empty one, timm would turn to the hub
        raise ValueError("it has no tensors of a backbone.")
    return config | {"state_dict": state}


def _check_keys(architecture: Architecture, mismatch: Mismatch | None, wrong: str) -> None:
    if mismatch is None:  # timm's reader of .npz files raises by itself
        return
    if mismatch.missing:
        raise FceError(f"{wrong}: it has no {listing(map(repr, mismatch.missing), 3)}.")
    if extra := _beyond_the_head(architecture, mismatch.unexpected):
        raise FceError(f"{wrong}, which has no {listing(map(repr, extra), 3)}.")


def _check_patch_size(backbone: Any, state: dict[str, Tensor], wrong: str) -> None:
    """timm resamples the kernel, so a maker's ViT-S/8 would pass for their ViT-S/16."""
    if (kernel := state.get("patch_embed.proj.weight")) is not None:
        found, expected = kernel.shape[-1], backbone.patch_embed.proj.weight.shape[-1]
        if found != expected:
            raise FceError(f"{wrong}: its patches are {found} pixels wide, not {expected}.")


def _beyond_the_head(architecture: Architecture, keys: list[str]) -> list[str]:
    """The keys that are not of a classifier, which the backbone goes without on purpose."""
    if not keys:
        return []
    named = architecture.config.get("classifier") or []
    heads = [named] if isinstance(named, str) else named
    prefixes = tuple(f"{head}." for head in (*heads, _INCEPTION_AUXILIARY_HEAD))
    # Some heads have more layers than the classifier that timm names, such as a norm before it.
    with_head = meta_backbone(architecture, classes=2).state_dict()
    return [key for key in keys if key not in with_head and not key.startswith(prefixes)]
