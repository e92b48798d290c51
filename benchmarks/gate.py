"""How often the gate promotes a challenger, on simulated cross-validated patients.

Run it from the repository's root: python -m benchmarks.gate
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from fce_core.evaluation.gate import Gate
from fce_core.evaluation.predictions import PredictionTable
from tests.making import predictions

LABELS = np.array([0] * 13 + [1] * 27)  # of the 40 patients, as in the BreakHis sample
CHAMPION = 0.75  # its true balanced accuracy
GAINS = (0, 0.05, 0.1, 0.15)


@dataclass(frozen=True)
class Setting:
    title: str
    uneven: bool  # 1 to 100 images a patient, in place of 16 each
    correlation: float  # between how hard the two models find an image


SETTINGS = (
    Setting("16 images each, similar models", False, 0.8),
    Setting("16 images each, unlike models", False, 0.3),
    Setting("1 to 100 images each, similar models", True, 0.8),
    Setting("1 to 100 images each, unlike models", True, 0.3),
)


def draw(rng: np.random.Generator, setting: Setting, gain: float) -> list[PredictionTable]:
    """The champion's and the challenger's out-of-fold predictions."""
    sizes = np.full(len(LABELS), 16)
    if setting.uneven:
        sizes = np.ceil(rng.lognormal(2.3, 1, len(LABELS))).astype(int).clip(1, 100)
    patients = np.repeat(np.arange(len(LABELS)), sizes)
    targets = LABELS[patients]

    def difficulty() -> np.ndarray:
        """Standard normal, with half of its variance between patients."""
        return (rng.normal(size=len(LABELS))[patients] + rng.normal(size=len(patients))) / 2**0.5

    shared, found = difficulty(), []
    for accuracy in (CHAMPION, CHAMPION + gain):
        own = setting.correlation**0.5 * shared + (1 - setting.correlation) ** 0.5 * difficulty()
        answers = np.where(own < norm.ppf(accuracy), targets, 1 - targets)
        found.append(predictions(targets, np.eye(2)[answers], patients))
    return found


def promotion_rate(setting: Setting, gain: float, trials: int) -> float:
    rng = np.random.default_rng(0)
    decisions = (Gate().judge(*draw(rng, setting, gain), "b") for _ in range(trials))
    return sum(decision.action == "promoted" for decision in decisions) / trials


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate", description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    print("| Patients |", *(f"{100 * gain:+.0f} points |" for gain in GAINS))
    print("|---" * (len(GAINS) + 1) + "|")
    for setting in SETTINGS:
        rates = (f"{promotion_rate(setting, gain, trials):.1%} |" for gain in GAINS)
        print(f"| {setting.title} |", *rates, flush=True)


if __name__ == "__main__":
    main()
