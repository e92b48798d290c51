"""Reading what release 0.1.0 stored. The names here are those in its files."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field

from fce_core.data.tissue import Check
from fce_core.encoders.architecture import Architecture
from fce_core.encoders.encoder import Encoder
from fce_core.encoders.spec import EncoderSpec
from fce_core.encoders.transform import Transform
from fce_core.heads.classifiers import Classifier, Estimator, Linear
from fce_core.heads.head import Head, Positives
from fce_core.heads.registry import NETWORK
from fce_core.heads.scaler import Scaler
from fce_core.inference.bundle import Bundle, FoldModel
from fce_core.inference.formats.files import TRUSTED_TYPES, BundleFiles, FileName
from fce_core.inference.neighbours import Neighbours
from fce_core.runtime.errors import FceError

_TRUSTED_TYPES = (
    *TRUSTED_TYPES,
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._TemperatureScaling",
)


class _Member(BaseModel):
    architecture: dict[str, Any]
    preprocessing: dict[str, Any]
    weights: FileName
    blocks: list[int]
    projection: FileName | None = None
    heads: dict[str, FileName] = {}
    head: str
    head_reason: str
    temperatures: dict[str, float] = {}
    thresholds: dict[str, float] = {}
    threshold_reason: str = "fixed by the recipe"
    positives: FileName | None = None
    positive_units: int = 0
    neighbours: FileName | None = None


class _Manifest(BaseModel):
    run: str
    classes: list[str]
    positive_class: str | None
    protocol: str
    synthetic: bool
    close_call: float
    checks: list[Check] = list(get_args(Check))
    precision: str = "float32"
    members: list[_Member] = Field(min_length=1)


def read(content: dict[str, Any], files: BundleFiles) -> Bundle:
    manifest = _Manifest.model_validate(content)
    encoders: dict[str, Encoder] = {}
    folds = []
    for member in manifest.members:
        encoder = _encoder(member, files)
        # Otherwise the format's precision was for the served head alone, and float32 for the rest.
        if member.projection and manifest.precision == "mixed":
            encoder = encoder.in_precision("mixed")
        folds.append(_fold(member, encoders.setdefault(encoder.spec.id, encoder), files))
    return Bundle(
        run=manifest.run,
        classes=manifest.classes,
        positive_class=manifest.positive_class,
        protocol=manifest.protocol,
        synthetic=manifest.synthetic,
        abstention_margin=manifest.close_call,
        checks=manifest.checks,
        folds=folds,
    )


def read_fold_file(file: Path, files: BundleFiles) -> Encoder:
    """The network of a fold that had finished training, from its `fold-N.json`."""
    return _encoder(_Member.model_validate_json(file.read_bytes()), files)


def _encoder(member: _Member, files: BundleFiles) -> Encoder:
    spec = EncoderSpec(
        architecture=_architecture(member.architecture),
        transform=Transform(size=member.preprocessing["canvas"], **member.preprocessing),
        weights=Path(member.weights).stem,
        blocks=member.blocks,
    )
    return Encoder(spec, partial(files.verified, member.weights))


def _architecture(stored: dict[str, Any]) -> Architecture:
    fields = dict(stored)
    multi_layer, companion = fields.pop("stages", False), fields.pop("companion", None)
    second_encoder = _architecture(companion) if companion else None
    return Architecture(**fields, multi_layer=multi_layer, second_encoder=second_encoder)


def _fold(member: _Member, encoder: Encoder, files: BundleFiles) -> FoldModel:
    names = [NETWORK, *member.heads] if encoder.spec.is_fine_tuned else list(member.heads)
    if member.head not in names:
        raise FceError("This run's heads are not fitted yet. Finish it with `fce resume`.")
    projection = cache(lambda name: Scaler(**files.arrays(name)))
    neighbours = None
    if member.neighbours:
        arrays = files.arrays(member.neighbours)
        neighbours = Neighbours(threshold=arrays.pop("usual"), **arrays)
    return FoldModel(
        encoder=encoder,
        heads={n: cache(partial(_head, n, member, encoder, files, projection)) for n in names},
        served=member.head,
        served_reason=member.head_reason,
        threshold_reason=member.threshold_reason,
        positive_groups=member.positive_units,
        neighbours=neighbours,
    )


def _head(
    name: str,
    member: _Member,
    encoder: Encoder,
    files: BundleFiles,
    projection: Callable[[str], Scaler],
) -> Head:
    if name == NETWORK:
        scaler = None
        classifier = Head.of_network(*encoder.linear_layer(), sum(member.blocks)).classifier
    else:
        standardiser, estimator = files.estimator(member.heads[name], _TRUSTED_TYPES)
        if member.projection:  # after which the features were only centred
            scaler = projection(member.projection)
            classifier = _after_centring(_classifier(name, estimator), standardiser)
        else:
            scaler = Scaler(standardiser.mean_, standardiser.scale_)
            classifier = _classifier(name, estimator)

    arrays = files.arrays(member.positives) if member.positives else {}
    return Head(
        scaler=scaler,
        classifier=classifier,
        temperature=member.temperatures.get(name, 1.0),
        threshold=member.thresholds.get(name, 0.5),
        positives=Positives(arrays[name], arrays["weights"]) if name in arrays else None,
    )


def _classifier(name: str, estimator: Any) -> Classifier:
    sharpness = None
    if hasattr(estimator, "calibrated_classifiers_"):
        (calibrated,) = estimator.calibrated_classifiers_
        estimator, sharpness = calibrated.estimator, float(calibrated.calibrators[0].beta_)
    if name in ("logistic", "lda"):
        return Linear.of(estimator, sharpness)
    return Estimator(estimator, sharpness)


def _after_centring(classifier: Classifier, standardiser: Any) -> Classifier:
    from sklearn.pipeline import make_pipeline

    if isinstance(classifier, Linear):
        return Linear(classifier.weight, classifier.bias - classifier.weight @ standardiser.mean_)
    return Estimator(make_pipeline(standardiser, classifier.estimator), classifier.sharpness)
