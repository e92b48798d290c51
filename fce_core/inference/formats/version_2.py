"""The present format. The manifest gives encoders by id, and each fold's heads."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from fce_core.data.tissue import Check
from fce_core.encoders.encoder import Encoder
from fce_core.encoders.spec import EncoderSpec
from fce_core.heads.classifiers import Classifier, Estimator, Linear
from fce_core.heads.head import Head, Positives
from fce_core.heads.scaler import Scaler
from fce_core.inference.bundle import Bundle, FoldModel
from fce_core.inference.formats.files import (
    MANIFEST,
    BundleFiles,
    FileName,
    Put,
    put_arrays,
    put_estimator,
)
from fce_core.inference.neighbours import Neighbours

FORMAT_VERSION = 2


class HeadEntry(BaseModel):
    scaler: FileName | None
    classifier: FileName  # a linear one's arrays, or an estimator
    sharpness: float | None
    temperature: float
    threshold: float
    positives: FileName | None


class FoldEntry(BaseModel):
    encoder: str
    heads: dict[str, HeadEntry]
    served: str
    served_reason: str
    threshold_reason: str
    positive_groups: int
    neighbours: FileName | None

    @model_validator(mode="after")
    def _has_the_served_head(self) -> Self:
        if self.served not in self.heads:
            raise ValueError("the served head is not among the heads")
        return self


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    run: str
    classes: list[str]
    positive_class: str | None
    protocol: str
    synthetic: bool
    abstention_margin: float
    checks: list[Check]
    encoders: dict[str, EncoderSpec]
    folds: list[FoldEntry] = Field(min_length=1)


def read(content: dict[str, Any], files: BundleFiles) -> Bundle:
    manifest = Manifest.model_validate(content)
    encoders = {
        key: Encoder(spec, partial(files.weights, spec.weights))
        for key, spec in manifest.encoders.items()
    }
    read_scaler = cache(lambda name: Scaler(**files.arrays(name)))  # a fold's heads share one
    folds = [
        FoldModel(
            encoder=encoders[fold.encoder],
            heads={
                name: cache(partial(_read_head, entry, files, read_scaler))
                for name, entry in fold.heads.items()
            },
            served=fold.served,
            served_reason=fold.served_reason,
            threshold_reason=fold.threshold_reason,
            positive_groups=fold.positive_groups,
            neighbours=Neighbours(**files.arrays(fold.neighbours)) if fold.neighbours else None,
        )
        for fold in manifest.folds
    ]
    return Bundle(
        run=manifest.run,
        classes=manifest.classes,
        positive_class=manifest.positive_class,
        protocol=manifest.protocol,
        synthetic=manifest.synthetic,
        abstention_margin=manifest.abstention_margin,
        checks=manifest.checks,
        folds=folds,
    )


def write_bundle(bundle: Bundle, put: Put) -> None:
    """All but the encoders' weights. The manifest goes last, so a bundle that has one is whole."""
    manifest = Manifest(
        run=bundle.run,
        classes=bundle.classes,
        positive_class=bundle.positive_class,
        protocol=bundle.protocol,
        synthetic=bundle.synthetic,
        abstention_margin=bundle.abstention_margin,
        checks=bundle.checks,
        encoders={encoder.spec.id: encoder.spec for encoder in bundle.encoders},
        folds=[_write_fold(fold, put) for fold in bundle.folds],
    )
    put(MANIFEST, manifest.model_dump_json(indent=1).encode())


def _read_head(entry: HeadEntry, files: BundleFiles, read_scaler: Callable[[str], Scaler]) -> Head:
    classifier: Classifier
    if entry.classifier.endswith(".skops"):
        classifier = Estimator(files.estimator(entry.classifier), entry.sharpness)
    else:
        classifier = Linear(**files.arrays(entry.classifier))
    return Head(
        scaler=read_scaler(entry.scaler) if entry.scaler else None,
        classifier=classifier,
        temperature=entry.temperature,
        threshold=entry.threshold,
        positives=Positives(**files.arrays(entry.positives)) if entry.positives else None,
    )


def _write_fold(fold: FoldModel, put: Put) -> FoldEntry:
    write_scaler = cache(lambda scaler: put_arrays(put, asdict(scaler)))
    return FoldEntry(
        encoder=fold.encoder.spec.id,
        heads={name: _write_head(fold.head(name), put, write_scaler) for name in fold.heads},
        served=fold.served,
        served_reason=fold.served_reason,
        threshold_reason=fold.threshold_reason,
        positive_groups=fold.positive_groups,
        neighbours=put_arrays(put, asdict(fold.neighbours)) if fold.neighbours else None,
    )


def _write_head(head: Head, put: Put, write_scaler: Callable[[Scaler], str]) -> HeadEntry:
    if isinstance(classifier := head.classifier, Estimator):
        name, sharpness = put_estimator(put, classifier.estimator), classifier.sharpness
    else:
        name, sharpness = put_arrays(put, asdict(classifier)), None
    return HeadEntry(
        scaler=write_scaler(head.scaler) if head.scaler else None,
        classifier=name,
        sharpness=sharpness,
        temperature=head.temperature,
        threshold=head.threshold,
        positives=put_arrays(put, asdict(head.positives)) if head.positives else None,
    )
