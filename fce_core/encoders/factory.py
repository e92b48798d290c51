"""Building a network by name, with its pretrained weights."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import parse_model_name, resolve_model_input_args
from torch import nn

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.weight_files import read_state_dict, recording_mismatches
from fce_core.models import ecsanet, fce_efficientnet
from fce_core.models.network import Companion, Network
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing, suggest

_OWN_BACKBONES = {"fce_efficientnet_b0": fce_efficientnet.BACKBONE, "ecsanet": ecsanet.BACKBONE}
_INCEPTION_AUXILIARY_HEAD = "AuxLogits"

# timm warns of the classifier weights that we leave out on purpose, and the hub of having no token.
logging.getLogger("timm").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def create_model(
    name: str,
    num_classes: int = 2,
    pretrained: bool = True,
    *,
    weights: str | Path | None = None,
    attention: str = "multiscale_ela",
    keep_se: bool = False,
) -> Network:
    """Build `fce_efficientnet_b0`, `ecsanet`, or any timm or `hf-hub:` model.

    `weights` is a local file with the backbone's pretrained weights, used in place of the hub's.
    `attention` and `keep_se` apply to `fce_efficientnet_b0`.

    >>> model = create_model("fce_efficientnet_b0", num_classes=8, pretrained=False)
    >>> sum(p.numel() for p in model.parameters())
    49960376
    """
    return build(describe(name, num_classes, attention, keep_se), pretrained, weights)


def describe(
    name: str, num_classes: int, attention: str = "multiscale_ela", keep_se: bool = False
) -> Architecture:
    timm_name = _OWN_BACKBONES.get(name, name)
    try:
        source, _ = parse_model_name(timm_name)
    except ValueError as error:
        raise FceError(str(error)) from error
    if source:
        # A weights file is no way out here, as it does not say what the architecture is.
        way_out = (
            "Download the model's config.json and model.safetensors into a folder, and give "
            "local-dir:FOLDER as its name."
        )
        with _fetching(f"the config.json of {name}", way_out):
            arguments = resolve_model_input_args(timm_name)
    else:
        _check_name(timm_name)
        arguments = resolve_model_input_args(timm_name)
    return Architecture(
        name=name,
        num_classes=num_classes,
        attention=attention,
        keep_se=keep_se,
        backbone=arguments.pop("model_name"),
        config=arguments.pop("pretrained_cfg"),
        arguments=arguments,
    )


def build(
    architecture: Architecture,
    pretrained: bool = False,
    weights: str | Path | None = None,
    companion_weights: str | Path | None = None,
) -> Network:
    backbone: Any = _with_weights(architecture, pretrained, weights, "weights")
    classes = architecture.num_classes
    if architecture.name == "fce_efficientnet_b0":
        network = fce_efficientnet.fce_efficientnet(
            backbone, classes, architecture.attention, architecture.keep_se
        )
    elif architecture.name == "ecsanet":
        network = ecsanet.ecsanet(backbone, classes)
    else:
        network = Network(backbone, _output_width(backbone), classes)

    if architecture.stages:
        _require_stages(backbone, architecture.name, "stages=false")
        network.reads_stages = True
    if second := architecture.companion:
        other = _with_weights(second, pretrained, companion_weights, "companion_weights")
        _require_stages(other, second.name, "companion=none")
        mean, std, own_mean, own_std = (
            torch.tensor(own.config[key])
            for own in (architecture, second)
            for key in ("mean", "std")
        )
        network.companion = Companion(other, std / own_std, (mean - own_mean) / own_std)
    return network


def _with_weights(
    architecture: Architecture, pretrained: bool, file: str | Path | None, field: str
) -> nn.Module:
    if file:
        return _from_file(architecture, Path(file).expanduser())
    if not pretrained:
        return _backbone(architecture, pretrained=False)
    way_out = (
        "Download the backbone's model.safetensors from huggingface.co on a machine that can, "
        f"and give it with --set {field}=PATH."
    )
    with _fetching(f"the pretrained weights of {architecture.name}", way_out):
        return _backbone(architecture, pretrained=True)


def _require_stages(backbone: nn.Module, name: str, way_out: str) -> None:
    if not (hasattr(backbone, "forward_intermediates") and hasattr(backbone, "feature_info")):
        raise FceError(f"timm does not give the stages of {name}. Use --set {way_out}.")


def _check_name(name: str) -> None:
    base, _, tag = name.partition(".")
    valid = timm.list_pretrained() if tag else [*_OWN_BACKBONES, *timm.list_models()]
    if name not in valid and not (timm.is_model(base) and not tag):
        raise FceError(f"There is no model named '{name}'. {suggest(name, valid)}")


def _backbone(
    architecture: Architecture, pretrained: bool, classes: int = 0, **config: Any
) -> nn.Module:
    _check_name(architecture.backbone)
    arguments: dict[str, Any] = architecture.arguments | {"num_classes": classes}
    return timm.create_model(
        architecture.backbone,
        pretrained=pretrained,
        pretrained_cfg=architecture.config | config,
        checkpoint_path=None,
        **arguments,
    )


def _output_width(backbone: nn.Module) -> int:
    """Measured, because timm's `head_hidden_size` is not right for every model without a head."""
    size = timm.models.get_model_input_config(backbone)["input_size"]
    with torch.no_grad():
        width = backbone.eval()(torch.zeros(1, *size)).shape[1]
    backbone.train()
    return int(width)


@contextmanager
def _fetching(what: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client, timm and the file reader share no base class
        cause = str(error).strip().partition("\n")[0]
        raise FceError(f"Cannot fetch {what}: {cause}\n{way_out}") from error


def _from_file(architecture: Architecture, file: Path) -> nn.Module:
    """The backbone with the file's weights, which must be all its own and no others."""
    if not file.is_file():
        raise FceError(f"The weights file {file} does not exist.")
    wrong = f"{file} does not hold the weights of {architecture.backbone}"
    try:
        with recording_mismatches() as mismatches:
            backbone: Any = _backbone(architecture, pretrained=True, **_source_config(file))
    except Exception as error:  # the file readers and timm's converters share no base class
        cause = " ".join(" ".join(str(error).strip().splitlines()[:2]).split())
        raise FceError(f"{wrong}: {cause}") from error
    backbone.pretrained_cfg.pop("state_dict", None)  # a second copy of the weights

    if mismatch := mismatches.get(backbone):  # timm's reader of .npz files raises by itself
        if mismatch.missing:
            raise FceError(f"{wrong}: it has no {listing(map(repr, mismatch.missing), 3)}.")
        if extra := _beyond_the_head(architecture, mismatch.unexpected):
            raise FceError(f"{wrong}, which has no {listing(map(repr, extra), 3)}.")
    return backbone


def _source_config(file: Path) -> dict[str, Any]:
    """What makes timm load this file. It then renames layers and resizes position embeddings."""
    # With the `source` of an hf-hub: or local-dir: model, timm would pass over the file. With no
    # classes in the file's description, it would refuse a classifier that we mean to drop.
    config = {"source": "", "num_classes": 1}
    if file.suffix == ".npz":
        return config | {"file": str(file), "custom_load": True}
    return config | {"state_dict": read_state_dict(file)}


def _beyond_the_head(architecture: Architecture, keys: list[str]) -> list[str]:
    """The keys that are not of a classifier, which the backbone goes without on purpose."""
    if not keys:
        return []
    named = architecture.config.get("classifier") or []
    heads = [named] if isinstance(named, str) else named
    prefixes = tuple(f"{head}." for head in (*heads, _INCEPTION_AUXILIARY_HEAD))
    # Some heads have more layers than the classifier that timm names, such as a norm before it.
    with torch.random.fork_rng(devices=[]):
        with_head = _backbone(architecture, pretrained=False, classes=2).state_dict()
    return [key for key in keys if key not in with_head and not key.startswith(prefixes)]
