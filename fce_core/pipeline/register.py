"""Registering a scored run, and letting it challenge the champion."""

from dataclasses import replace

from fce_core.data.groups import unit_of
from fce_core.evaluation.gate import Decision, Gate
from fce_core.evaluation.predictions import SERVED
from fce_core.pipeline.held_out import paired_predictions
from fce_core.pipeline.naming import outcome_of
from fce_core.pipeline.steps import doing
from fce_core.runtime.errors import FceError, Unreachable
from fce_core.storage import datasets, registry, runs
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.locks import LockLost
from fce_core.storage.runs import Run
from fce_core.storage.store import Store
from fce_core.text.phrases import counted


def register(store: Store, run_id: str) -> None:
    """The first version becomes champion, and a later one does if it passes the run's gate."""
    run = runs.find_run(store, run_id)
    if run.model is None:
        return
    with registry.locked(store):
        if not registry.version_of(store, run.id):
            with doing(store, run.id, "gate"):
                verdict = _verdict(store, run.model, run, run.gate)
            registry.register(store, run.model, run.id, verdict)
    datasets.give_name(store, run.preparation_id)


def judge_again(store: Store, run_id: str, gate: Gate) -> None:
    """Put a version that is not the champion before another gate."""
    with registry.locked(store):
        version = registry.version_of(store, run_id)
        if version and registry.find_model(store, version.name).run() != run_id:
            verdict = _verdict(store, version.name, runs.find_run(store, run_id), gate)
            registry.record(store, version.name, version.version, verdict)


def _verdict(store: Store, name: str, run: Run, gate: Gate) -> registry.Verdict:
    if (champion := registry.champion_of(store, name)) is None:
        doubt = gate.doubt_about_chance(load_predictions(store, run)[SERVED])
        return registry.Verdict(
            "promoted", ", but ".join(filter(None, ["the first version", doubt]))
        )

    try:
        decision = _challenge(store, runs.find_run(store, champion), run, gate)
    except (Unreachable, LockLost):
        raise
    except FceError as error:  # a damaged champion must not stand in the way of its successor
        decision = Decision("waiting", f"the two could not be compared: {error}".rstrip("."))
    scores = None
    if decision.champion and decision.challenger:
        shown = {"patients", "images", "metrics", "intervals"}
        scores = {
            "champion": decision.champion.model_dump(include=shown),
            "challenger": decision.challenger.model_dump(include=shown),
        }
    return registry.Verdict(decision.action, decision.reason, scores)


def _challenge(store: Store, champion: Run, challenger: Run, gate: Gate) -> Decision:
    before, now = outcome_of(store, champion), outcome_of(store, challenger)
    if before.classes != now.classes:
        return Decision("refused", "its classes are not the champion's")
    old, new = paired_predictions(store, champion, challenger)
    decision = gate.judge(old, new, challenger.recipe.outcome.positive_class)

    reason = decision.reason
    if changed := sum(before.labels.get(s.pixels, s.label) != s.label for s in new.samples):
        reason += f", under the current labels, which differ for {counted(changed, 'image')}"
    decision = replace(decision, reason=reason)
    if decision.action != "waiting" and (doubt := _doubt(store, champion, challenger)):
        return replace(decision, action="waiting", reason=f"{reason}; but {doubt}")
    return decision


def _doubt(store: Store, champion: Run, challenger: Run) -> str | None:
    """Why the scores, however clear, may not be the ones that matter."""
    rivals = champion, challenger
    if any(unit_of(datasets.load_dataset(store, run.dataset_id)) != "patient" for run in rivals):
        return "without patient ids, a model may have trained on the patients that it is judged on"
    if champion.recipe.outcome.magnification != challenger.recipe.outcome.magnification:
        return "it was not trained for the champion's magnification"
    if challenger.synthetic and not champion.synthetic:
        return "its images are synthetic"
    return None
