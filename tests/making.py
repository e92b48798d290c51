"""Small inputs for tests: images, samples and predictions."""

import csv
from pathlib import Path

import numpy as np

from fce_core.data.groups import with_groups
from fce_core.data.samples import Sample
from fce_core.data.sources import SYNTHETIC_MARKER
from fce_core.data.synthetic import draw_dataset, draw_tissue
from fce_core.evaluation.predictions import PredictionTable

# A network that trains in a moment and needs no download.
TINY = {
    "model": "test_efficientnet",
    "pretrained": False,
    "stages": False,
    "companion": None,
    "image_size": 32,
    "crop_share": 0.7,
    "head": "network",
    "balanced_heads": False,
    "epochs": 2,
    "lr": 0.01,
}
# Over `probe`: a frozen backbone that needs no download.
FROZEN = {"model": "test_efficientnet", "pretrained": False}


def tissue(seed=0, size=(96, 64), atypia=0.5):
    return draw_tissue(np.random.default_rng(seed), size, atypia, np.ones(2), min(size) / 96)


def write_images(root, names):
    """A different image under each name."""
    for seed, name in enumerate(names):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        tissue(seed).save(path, "PNG")
    return Path(root)


def cohort(patients, **fields):
    """Samples for {patient: [label of each image]}."""
    return with_groups(
        [
            Sample(f"{patient}-{i}.png", label, patient=patient, pixels=f"{patient}-{i}", **fields)
            for patient, labels in patients.items()
            for i, label in enumerate(labels)
        ]
    )


def predictions(targets, probabilities, patients=None, classes=None):
    probabilities = np.asarray(probabilities, dtype=float)
    classes = classes or list("abcdefgh"[: probabilities.shape[1]])
    patients = range(len(targets)) if patients is None else patients
    samples = [
        Sample(f"{i}.png", classes[target], patient=f"p{p}", group=f"p{p}", pixels=str(i))
        for i, (target, p) in enumerate(zip(targets, patients, strict=True))
    ]
    return PredictionTable(
        classes, samples, np.ones(len(samples), dtype=int), probabilities, probabilities
    )


def draw_lab(folder, patients=20, images=2):
    """Drawn images that pass for a lab's own, with their label sheet."""
    draw_dataset(folder, patients, images, (72, 48))
    (folder / SYNTHETIC_MARKER).unlink()
    return folder


def edit_sheet(folder, edit, name="labels.csv"):
    """Write the sheet again, with each row as `edit(row, patient number)` gives it, or without."""
    with (folder / "labels.csv").open(newline="") as file:
        rows = [edit(row, int(row["image"].split("_")[0][-2:])) for row in csv.DictReader(file)]
    rows = list(filter(None, rows))
    with (folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / name


def other_class(row):
    return row | {"label": {"benign": "malignant", "malignant": "benign"}[row["label"]]}
