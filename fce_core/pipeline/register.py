"""Registering a finished run, and letting it challenge the champion."""

from dataclasses import dataclass
from typing import Any

from fce_core.data.groups import unit_of
from fce_core.data.tasks import select
from fce_core.evaluation.gate import Gate
from fce_core.evaluation.predictions import SERVED
from fce_core.evaluation.scores import score
from fce_core.pipeline.evaluate import predict_samples, seen_by
from fce_core.pipeline.models import model_of
from fce_core.storage import registry, runs
from fce_core.storage.datasets import load_dataset
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow


@dataclass(frozen=True)
class _Decision:
    promoted: bool
    reason: str
    scores: dict[str, Any] | None = None


def register(store: Store, run_id: str) -> None:
    """The first version becomes champion, and a later one does if it passes the run's gate."""
    run = runs.find_run(store, run_id)
    if run.model is None:
        return
    with registry.locked(store):
        version = registry.register(store, run.model, run.id)
        model = registry.find_model(store, version.name)
        if any(e.version == version.version and e.alias for e in model.history):
            return
        if registry.CHAMPION in model.aliases:
            decision = _challenge(store, runs.find_run(store, model.run()), run, Gate(**run.gate))
        else:
            decision = _Decision(True, "the first version")
        action = "promoted" if decision.promoted else "refused"
        registry.record(
            store, model.name, version.version, action, decision.reason, gate=decision.scores
        )


def _challenge(store: Store, champion: RunRow, challenger: RunRow, gate: Gate) -> _Decision:
    rivals = champion, challenger
    models = [model_of(store, run, challenger.recipe["device"]) for run in rivals]
    if models[0].classes != models[1].classes:
        return _Decision(False, "its classes are not the champion's")
    dataset = load_dataset(store, challenger.dataset_id)
    if (
        unit_of(dataset) != "patient"
        or unit_of(load_dataset(store, champion.dataset_id)) != "patient"
    ):
        return _Decision(False, "without patient ids, no patient is known to be new to both models")

    seen = {sample.group for run in rivals for sample in seen_by(store, run, dataset)[0]}
    candidates = select(dataset, challenger.recipe["task"], challenger.recipe["magnification"])
    samples = [sample for sample in candidates if sample.group not in seen]
    patients = {name: {s.group for s in samples if s.label == name} for name in models[0].classes}
    if shortfall := gate.lacks_patients(patients):
        return _Decision(False, shortfall)

    positive = challenger.recipe["positive_class"]
    old, new = (score(predict_samples(store, m, samples, False)[SERVED], positive) for m in models)
    shown = {"patients", "images", "metrics", "intervals"}
    scores = {
        "champion": old.model_dump(include=shown),
        "challenger": new.model_dump(include=shown),
    }
    return _Decision(*gate.judge(old, new, positive), scores)
