"""How an audit, an evaluation and a run look in the terminal."""

from collections import Counter
from typing import TextIO

from fce_cli.output import print_facts, print_table, print_wrapped, say
from fce_core.evaluation.scores import Evaluation
from fce_core.reporting import wording
from fce_core.reporting.summary import RunSummary
from fce_core.storage.datasets import Preparation

_BRIEF_METRICS = ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc")
_PROBLEMS_OF_A_KIND = 10


def print_audit(preparation: Preparation, file: TextIO | None = None) -> None:
    audit = preparation.audit
    kind = "Synthetic dataset" if preparation.synthetic else "Dataset"
    say(f"{kind} {preparation.name} (version {preparation.dataset_id})", file)
    print_facts(audit.facts(), file)
    seen: Counter[str] = Counter()
    for problem in audit.problems:
        seen[problem.kind] += 1
        if seen[problem.kind] <= _PROBLEMS_OF_A_KIND:
            print_wrapped(str(problem), "  ! ", file)
    for kind, count in seen.items():
        if (more := count - _PROBLEMS_OF_A_KIND) > 0:
            say(f"  ! {kind}: {more:,} more, which `fce prepare --json` lists", file)
    for note in audit.notes:
        print_wrapped(note, "  ! ", file)


def print_evaluation(evaluation: Evaluation, protocol_note: str, full: bool) -> None:
    print_wrapped(f"Scores on {wording.test_set_text(evaluation)}. Protocol: {protocol_note}.")
    if not full:
        print_table(wording.headline_table(evaluation, _BRIEF_METRICS), "  ")
        return
    print_table(wording.headline_table(evaluation), "  ")
    print_wrapped(wording.answered_text(evaluation))
    for title, table in wording.detail_tables(evaluation):
        say(f"\n{title}")
        print_table(table, "  ")


def print_run(run: RunSummary, full: bool = False) -> None:
    say(f"Run {run.run} ({run.status_text}): recipe {run.recipe.name} on {run.dataset_name}")
    facts = [("Images", run.split_text()), *run.facts()]
    facts += [("Error", run.error)] if run.error else []
    print_facts(facts + ([("Report", run.report)] if run.report else []))
    if run.evaluation:
        say()
        print_evaluation(run.evaluation, run.protocol_note, full)
    if run.external_evaluations:
        say("\nOn other datasets")
        print_table(wording.external_table(run.external_evaluations), "  ")
    if full and run.history:
        say("\nEpochs")
        for epoch in run.history:
            fold = f"fold {epoch.fold} " if run.cross_validated else ""
            say(f"  {fold}{epoch.epoch:>3}  {epoch}")
    if cautions := list(run.cautions()):
        say()
    for caution in cautions:
        print_wrapped(caution, "! ")
