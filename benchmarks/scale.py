"""Time and peak memory of a frozen run on many small tiles: python -m benchmarks.scale SAMPLE

The tiles are random 50×50 crops of the sample's fields, a thousand to a made-up patient.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.programs import FCE, cost
from fce_core.data.decoding import decode
from fce_core.data.files import is_document, walk

_SIDE = 50
_TILES_A_PATIENT = 1000


def cut_tiles(sample: Path, folder: Path, patients: range) -> None:
    fields = [path for path in walk(sample) if not is_document(path)]
    for patient in patients:
        rng = np.random.default_rng(patient)
        field = fields[patient * 97 % len(fields)]
        pixels = np.asarray(decode(field))
        target = folder / ("benign" if "benign" in field.parts else "malignant")
        target.mkdir(parents=True, exist_ok=True)
        corners = np.array(pixels.shape[:2]) - _SIDE
        for tile in range(_TILES_A_PATIENT):
            top, left = rng.integers(corners)
            crop = Image.fromarray(pixels[top : top + _SIDE, left : left + _SIDE])
            crop.save(target / f"p{patient}_{tile}.png", compress_level=1)


def measure(title: str, home: Path, *arguments: object) -> None:
    """The peak is that of the largest process, which is the command's own."""
    spent = cost(FCE, *arguments, FCE_HOME=str(home))
    shown = subprocess.check_output(
        [FCE, "show", "--json"], env=os.environ | {"FCE_HOME": str(home)}
    )
    run, seconds, peak_gb = json.loads(shown), spent.seconds, spent.megabytes * 2**20 / 1e9
    bundle_mb = sum(file.stat().st_size for file in Path(run["bundle"]).iterdir()) / 1e6
    print(
        f"| {title} | {run['images']:,} | {run['embeddings']['computed']:,} | {seconds:.0f} "
        f"| {peak_gb:.2f} | {bundle_mb:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--patients", type=int, nargs="+", default=[30, 300])
    options = parser.parse_args()
    print("| Command | Tiles | Embedded | Seconds | Peak GB | Heads, MB |\n" + "|---" * 6 + "|")
    for patients in options.patients:
        with TemporaryDirectory() as work:
            tiles, home = Path(work, "tiles"), Path(work, "home")
            cut_tiles(options.sample, tiles, range(patients))
            pattern = ["--patient-pattern", r"^(p\d+)_"]
            measure("`run --recipe probe`", home, "run", tiles, "--recipe", "probe", *pattern)
            cut_tiles(options.sample, tiles, range(patients, round(patients * 1.05)))
            measure("`retrain`, on more patients", home, "retrain")


if __name__ == "__main__":
    main()
