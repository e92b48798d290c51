"""Drawing H&E-like images of made-up patients, for the demo and for tests."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from fce_core.data.sources import SYNTHETIC_MARKER

# Optical density that one unit of haematoxylin and of eosin adds to red, green and blue.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])


def draw_dataset(
    folder: Path, patients: int = 30, images: int = 8, size: tuple[int, int] = (192, 128)
) -> Path:
    """Write `images` pictures of each patient, with a label sheet. The same call draws the same."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("image", "label", "patient", "magnification", "site")]
    for number in range(1, patients + 1):
        rng = np.random.default_rng(number)
        patient, label = f"synthetic-{number:02}", ("malignant", "benign")[number % 2]
        # As in real data, a patient's images share a stain tone and a degree of atypia.
        tone = rng.uniform(0.75, 1.25, size=2)
        atypia = rng.uniform(0.55, 1.0) if label == "malignant" else rng.uniform(0.0, 0.45)
        for index in range(1, images + 1):
            name, magnification = f"{patient}_{index:02}.png", (40, 100)[index % 2]
            scale = min(size) / 128 * (1.5 if magnification == 100 else 1)
            draw_tissue(rng, size, atypia + rng.normal(0, 0.08), tone, scale).save(folder / name)
            rows.append((name, label, patient, str(magnification), f"site-{'abc'[number % 3]}"))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    (folder / SYNTHETIC_MARKER).write_text("These images are drawn by FCE. No patient is real.\n")
    return folder


def draw_tissue(
    rng: np.random.Generator, size: tuple[int, int], atypia: float, tone: np.ndarray, scale: float
) -> Image.Image:
    """Even nuclei around open glands at `atypia` 0; large, crowded, scattered ones at 1."""
    atypia = float(np.clip(atypia, 0, 1))
    area = size[0] * size[1] / scale**2
    nuclei = Image.new("L", size)
    fibres = rng.integers(50, 170, (size[1] // 5 + 1, size[0] // 14 + 1), dtype=np.uint8)
    stroma = Image.fromarray(fibres).resize(size, Image.Resampling.BICUBIC)
    paint_nuclei, paint_stroma = ImageDraw.Draw(nuclei), ImageDraw.Draw(stroma)

    def nucleus(centre: np.ndarray) -> None:
        radii = scale * (1.7 + 2 * atypia * rng.random()) * rng.uniform(0.8, 1.25, 2)
        paint_nuclei.ellipse([*(centre - radii), *(centre + radii)], int(rng.integers(150, 255)))

    for _ in range(round(area / 3000 * (1 - atypia))):
        centre, radius = rng.random(2) * size, scale * rng.uniform(8, 15)
        paint_stroma.circle(tuple(centre), radius, 0)
        for angle in np.arange(0, 2 * np.pi, 4.5 * scale / radius):
            nucleus(centre + radius * np.array([np.cos(angle), np.sin(angle)]))
    for _ in range(round(area / 900 + area / 110 * atypia)):
        nucleus(rng.random(2) * size)

    blur = ImageFilter.GaussianBlur(0.6 * scale)
    amounts = np.stack([np.asarray(layer.filter(blur)) / 255 for layer in (nuclei, stroma)], -1)
    density = amounts * tone * (1.7, 1.0) @ _STAINS
    light = 245 * np.exp(-density) + rng.normal(0, 2, density.shape)
    return Image.fromarray(light.clip(0, 255).astype(np.uint8))
