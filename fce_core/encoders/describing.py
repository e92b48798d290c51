"""From a model's name to its architecture: a preset, a timm model, a hub repository or a folder."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import timm
from timm.models import PretrainedCfg, parse_model_name, resolve_model_input_args

from fce_core.encoders import transformers_format
from fce_core.encoders.architecture import Architecture, Pooling
from fce_core.encoders.backbones import check_pooling, meta_backbone
from fce_core.encoders.hub import download_first
from fce_core.encoders.presets import Preset, find_preset, preset_names
from fce_core.encoders.presets.preset import IMAGENET_MEAN, IMAGENET_STD
from fce_core.models import ecsanet, fce_efficientnet
from fce_core.runtime.errors import FceError, describe_error
from fce_core.text.phrases import listing, suggest

logger = logging.getLogger(__name__)

_PAPER_BACKBONES = {"fce_efficientnet_b0": fce_efficientnet.BACKBONE, "ecsanet": ecsanet.BACKBONE}
# These would get round the checks on the weights, or give a network of another shape.
_RESERVED_ARGUMENTS = {
    "checkpoint_path",
    "features_only",
    "in_chans",
    "pretrained",
    "pretrained_cfg",
    "pretrained_cfg_overlay",
}


def describe(
    name: str,
    num_classes: int,
    attention: str = "multiscale_ela",
    keep_se: bool = False,
    *,
    pooling: Pooling | None = None,
    arguments: dict[str, Any] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> Architecture:
    """The architecture of a model. The keyword arguments override what the model prescribes."""
    if preset := find_preset(name):
        architecture = _from_preset(preset)
    else:
        architecture = _from_name(name, warn_of_defaults=mean is None or std is None)
    architecture.num_classes = num_classes
    architecture.attention = attention
    architecture.keep_se = keep_se

    if mean is not None:
        architecture.config["mean"] = _per_channel("mean", mean)
    if std is not None:
        architecture.config["std"] = _per_channel("std", std)
        if min(std) <= 0:
            raise FceError(f"std must be above 0 in each channel, not {listing(std)}.")
    if pooling is not None:
        if pooling not in get_args(Pooling):
            hint = suggest(pooling, get_args(Pooling))
            raise FceError(f"There is no pooling '{pooling}'. {hint}")
        architecture.pooling = pooling
    if arguments:
        _check_arguments(arguments)
        architecture.arguments |= arguments
    if arguments or pooling:
        _check_construction(architecture, arguments or {})
    return architecture


def _from_preset(preset: Preset) -> Architecture:
    size = (preset.image_size, preset.image_size)
    if preset.transformers_config:
        architecture = _from_transformers(preset.name, preset.transformers_config)
        architecture.config = _vit_config(architecture.backbone, size)
    else:
        architecture = Architecture(
            name=preset.name,
            num_classes=0,
            backbone=preset.backbone,
            config=_vit_config(preset.backbone, size),
            arguments={},
        )
    architecture.config |= {
        "hf_hub_id": preset.repo,
        "license": preset.licence,
        "mean": preset.mean,
        "std": preset.std,
    }
    architecture.arguments |= preset.arguments
    architecture.pooling = preset.pooling
    architecture.mpp = preset.mpp
    return architecture


def _from_name(name: str, warn_of_defaults: bool) -> Architecture:
    try:
        source, location = parse_model_name(name)
    except ValueError as error:
        raise FceError(str(error)) from error
    if not source:
        timm_name = _PAPER_BACKBONES.get(name, name)
        _check_name(timm_name)
        return _from_timm(name, timm_name)

    if source == "local-dir":
        location = str(Path(location).expanduser())
    config = _read_json(source, location, "config.json")
    if config is None:
        raise FceError(
            f"There is no config.json in {location}, to say what the architecture is. Name a "
            "preset or timm's architecture as the model, and give the file with --set weights=PATH."
        )
    if "architecture" in config:
        try:
            return _from_timm(name, f"{source}:{location}")
        except Exception as error:  # timm raises whatever a wrong value leads it to
            cause = describe_error(error)
            raise FceError(f"timm cannot use the config.json of {name}: {cause}") from error
    if "model_type" not in config:
        raise FceError(
            f"The config.json of {name} has neither timm's 'architecture' nor the 'model_type' of "
            "Transformers."
        )

    architecture = _from_transformers(name, config)
    architecture.config |= {"source": source}
    architecture.config["hf_hub_id" if source == "hf-hub" else "file"] = location
    processor = _read_json(source, location, "preprocessor_config.json") or {}
    if not processor.get("do_normalize", True):
        architecture.config |= {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}
    elif "image_mean" in processor and "image_std" in processor:
        architecture.config["mean"] = _per_channel("image_mean", processor["image_mean"])
        architecture.config["std"] = _per_channel("image_std", processor["image_std"])
    elif warn_of_defaults:
        logger.warning(
            "%s does not say how to normalise images. Unless the recipe sets mean and std, they "
            "are the usual ones of its type: %s and %s.",
            *(name, architecture.mean, architecture.std),
        )
    return architecture


def _from_timm(name: str, timm_name: str) -> Architecture:
    arguments = resolve_model_input_args(timm_name)
    return Architecture(
        name=name,
        num_classes=0,
        backbone=arguments.pop("model_name"),
        config=arguments.pop("pretrained_cfg"),
        arguments=arguments,
    )


def _from_transformers(name: str, config: dict[str, Any]) -> Architecture:
    backbone = transformers_format.BACKBONE
    arguments = transformers_format.timm_arguments(config, name)
    weights = _vit_config(backbone, transformers_format.image_size(config))
    if config["model_type"] == "vit":
        weights |= {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    return Architecture(
        name=name,
        num_classes=0,
        backbone=backbone,
        config=weights,
        arguments=arguments,
        transformers_type=config["model_type"],
    )


def _vit_config(backbone: str, size: tuple[int, int]) -> dict[str, Any]:
    """timm's description of a vision transformer's weights, with no place to fetch them from."""
    return PretrainedCfg(
        architecture=backbone,
        input_size=(3, *size),
        fixed_input_size=True,
        crop_pct=1.0,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
        num_classes=0,
        first_conv="patch_embed.proj",
        classifier="head",
    ).to_dict()


def _read_json(source: str, location: str, filename: str) -> dict[str, Any] | None:
    """A file of a hub repository or of a folder, or None if there is none."""
    if source == "hf-hub":
        # A weights file is no way out here, as it does not say what the architecture is.
        way_out = "Download the repository into a folder, and give local-dir:FOLDER as its name."
        file = download_first(location, [filename], way_out)
    elif Path(location).is_dir():
        file = Path(location, filename)
    else:
        raise FceError(f"The model's folder {location} does not exist.")
    if file is None or not file.is_file():
        return None
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise FceError(f"Cannot read the {filename} of {location}: {error}") from error
    if not isinstance(content, dict):
        raise FceError(f"The {filename} of {location} is not a JSON object.")
    return content


def _check_name(name: str) -> None:
    base, _, tag = name.partition(".")
    valid = timm.list_pretrained() if tag else [*_PAPER_BACKBONES, *timm.list_models()]
    if name not in valid and not (timm.is_model(base) and not tag):
        hint = suggest(name.lower(), [*preset_names(), *valid])
        raise FceError(f"There is no model named '{name}'. {hint}")


def _per_channel(field: str, values: Sequence[float] | float) -> tuple[float, ...]:
    numbers = [values] * 3 if isinstance(values, int | float) else list(values)
    if len(numbers) != 3 or not all(map(math.isfinite, numbers)):
        raise FceError(
            f"{field} needs three numbers, for red, green and blue, not: {listing(numbers)}."
        )
    return tuple(map(float, numbers))


def _check_arguments(arguments: dict[str, Any]) -> None:
    if reserved := sorted(_RESERVED_ARGUMENTS & arguments.keys()):
        raise FceError(f"model_arguments cannot set {listing(reserved)}.")
    try:
        json.dumps(arguments, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise FceError(
            f"model_arguments must be JSON values, with a layer given by its name: {error}."
        ) from error


def _check_construction(architecture: Architecture, arguments: dict[str, Any]) -> None:
    """So that a mistake in a recipe shows before any weights are fetched or images read."""
    try:
        backbone = meta_backbone(architecture)
    except FceError:
        raise
    except Exception as error:  # timm's constructors assert, and raise errors of any type
        given = " ".join(f"{key}={value}" for key, value in arguments.items())
        raise FceError(
            f"timm cannot build {architecture.name} with model_arguments '{given}': "
            f"{describe_error(error)}"
        ) from error
    check_pooling(architecture, backbone)
