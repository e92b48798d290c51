"""FCE and its yardsticks in turn, with their ratios.

Run it from the repository's root, on a quiet machine: python -m benchmarks DATA
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.images import png_copies
from benchmarks.programs import FCE, alone, cost, usual_seconds

Row = tuple[str, float, float, str]  # the work, FCE's figure, the yardstick's, and the ratio
_FULL_SET = 7909
_B0 = {"model": "efficientnet_b0.ra_in1k", "loss": "cross_entropy", "epochs": 3}


class Bench:
    def __init__(self, data: Path, work: Path, scale: int) -> None:
        self.data, self.work, self.scale = data, work, scale

    def folder(self, count: int) -> Path:
        return png_copies(self.data, self.work, count)

    def files(self, count: int) -> list[Path]:
        return sorted(self.folder(count * self.scale).iterdir())

    def fce(self) -> Iterator[Row]:
        yield from self._paper("fce-paper", "FCE", {"epochs": 3}, trained=128, predicted=256)

    def ecsanet(self) -> Iterator[Row]:
        settings = {"max_minutes": 0.7}
        yield from self._paper("ecsanet-paper", "ECSAnet", settings, trained=32, predicted=48)

    def b0(self) -> Iterator[Row]:
        ours, _ = alone("product.training_rate", "fce-paper", self.folder(456 * self.scale), _B0)
        theirs = alone("rivals.fastai_rate", self.files(128))
        yield faster("Training plain B0, against fastai", ours, theirs)

    def reinhard(self) -> Iterator[Row]:
        both = "product.reinhard_rate", "rivals.torchstain_rate"
        yield faster("Reinhard, against torchstain", *(alone(s, self.files(32)) for s in both))

    def prepare(self) -> Iterator[Row]:
        tenth, whole = self.folder(_FULL_SET // 10), self.folder(_FULL_SET)
        decoding = alone("rivals.decoding_seconds", whole)
        with tempfile.TemporaryDirectory() as home:
            first, second = (cost(FCE, "prepare", whole, FCE_HOME=home) for _ in range(2))
        with tempfile.TemporaryDirectory() as home:
            small = cost(FCE, "prepare", tenth, FCE_HOME=home)
        yield ratio("Preparing 7,909 PNGs, against decoding (s)", first.seconds, decoding)
        yield ratio("A second time, against the first (s)", second.seconds, first.seconds)
        yield ratio("Against a tenth of them (s)", first.seconds, small.seconds)
        yield ratio("Against a tenth of them (MB)", first.megabytes, small.megabytes)

    def commands(self) -> Iterator[Row]:
        from flows.server import prefect_server
        from tests.making import TINY

        data = self.folder(128)
        settings = [f"--set={key}={value}" for key, value in TINY.items()]
        with prefect_server() as url:
            cost(FCE, "run", data, *settings, PREFECT_API_URL=url)
            ours = usual_seconds(3, FCE, "run", data, *settings, PREFECT_API_URL=url)
        bare = usual_seconds(3, sys.executable, "-m", "benchmarks.steps", data)
        yield "A tiny run, against its steps with no flow (s)", ours, bare, f"+{ours - bare:.1f} s"
        for command, limit in (("--help", 0.3), ("runs", 1)):
            yield ratio(
                f"fce {command}, against its limit (s)", usual_seconds(5, FCE, command), limit
            )

    def _paper(
        self, recipe: str, name: str, settings: dict[str, Any], trained: int, predicted: int
    ) -> Iterator[Row]:
        ours, run = alone("product.training_rate", recipe, self.folder(456 * self.scale), settings)
        plain = alone("plain.training_rate", recipe, self.files(trained))
        yield faster(f"Training {recipe}", ours, plain)
        ours, ours_singly = alone("product.prediction_rates", run, self.files(256))
        together = alone("plain.prediction_rate", recipe, self.files(predicted))
        singly = alone("plain.one_image_rate", recipe, self.files(32)[:31])
        yield faster(f"Predicting PNGs, {name}", ours, together)
        yield faster(f"One warm image, {name}", ours_singly, singly)


def faster(work: str, ours: float, theirs: float) -> Row:
    return f"{work} (images/s)", ours, theirs, f"{ours / theirs:.1f}×"


def ratio(work: str, ours: float, theirs: float) -> Row:
    return work, ours, theirs, f"{ours / theirs:.3g}×"


def main() -> None:
    groups = ["fce", "ecsanet", "b0", "reinhard", "prepare", "commands"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of BreakHis images")
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--work", type=Path, help="keep the PNG copies (4 GB) here for next time")
    parser.add_argument("--scale", type=int, default=1, help="more images a row; 16 suits a GPU")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FCE_HOME"] = str(Path(folder, "home"))
        bench = Bench(given.data, given.work or Path(folder), given.scale)
        print("| Work | FCE | Yardstick | Ratio |\n|---|---|---|---|")
        for group in given.only:
            rows: Callable[[], Iterator[Row]] = getattr(bench, group)
            for work, ours, theirs, verdict in rows():
                print(f"| {work} | {ours:.3g} | {theirs:.3g} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
