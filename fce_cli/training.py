"""The commands that run flows: `run`, `demo`, `resume`, `evaluate` and `fit-hybrids`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from fce_cli import options
from fce_cli.output import print_json, print_wrapped, say
from fce_core.runtime.errors import FceError

if TYPE_CHECKING:
    from fce_core.data.sources import SourceOptions
    from fce_core.recipes import Recipe

_RECIPE_HELP = "default, probe, fce-paper, ecsanet-paper, a preset of `fce encoders`, or a file."


def run(
    data: options.Data,
    recipe: Annotated[str, Option(metavar="NAME|FILE", help=_RECIPE_HELP)] = "default",
    task: Annotated[
        Literal["binary", "subtype"] | None, Option(help="For BreakHis. Binary by default.")
    ] = None,
    magnification: Annotated[str | None, Option(help="Such as 40. All by default.")] = None,
    protocol: Annotated[
        Literal["patient", "image", "official"] | None,
        Option(help="How to split. By patient, unless the data has its own split or no patients."),
    ] = None,
    folds: Annotated[int | None, Option(help="Cross-validate, and serve the ensemble.")] = None,
    test_site: Annotated[str | None, Option(help="Hold out this whole site for the test.")] = None,
    positive_class: Annotated[str | None, Option(help="The class that sensitivity is of.")] = None,
    seed: Annotated[int | None, Option(help="Decides the split and training.")] = None,
    settings: options.Settings = None,
    labels: options.Labels = None,
    name: options.Name = None,
    patient_pattern: options.PatientPattern = None,
    fold_files: options.FoldFiles = None,
    layout: options.Layout = "auto",
    model: Annotated[
        str | None, Option(help="The name to register it under. By default, the dataset's.")
    ] = None,
    workers: options.Workers = False,
    json: options.Json = False,
) -> None:
    """Prepare the data, train or embed, fit the heads, evaluate and register the model."""
    from fce_core.recipes.choosing import choose_recipe, settings_from

    fields = settings_from(
        settings,
        task=task,
        magnification=magnification,
        protocol=protocol,
        folds=folds,
        test_site=test_site,
        positive_class=positive_class,
        seed=seed,
    )
    source = options.source_options(labels, patient_pattern, fold_files, layout)
    _report(_run(data, choose_recipe(recipe, fields), source, name, model, workers), json)


def demo(settings: options.Settings = None, json: options.Json = False) -> None:
    """Run the whole pipeline on synthetic images that it draws."""
    from fce_core.data.synthetic import draw_dataset
    from fce_core.recipes import load_recipe, parse_settings
    from fce_core.storage.store import open_store

    small = {"name": "demo", "companion": None, "image_size": 96, "crop_share": 0.75, "epochs": 4}
    recipe = load_recipe("default", **small | parse_settings(settings or []))
    say("Drawing synthetic H&E-like images of made-up patients.", sys.stderr)
    folder = draw_dataset(open_store().home / "demo")
    example = shlex.quote(str(min(folder.glob("*.png"))))
    _report(_run(str(folder), recipe, None, "demo"), json, example)


def resume(run: options.Run = "latest", json: options.Json = False) -> None:
    """Continue an interrupted or failed run from its last checkpoint."""
    from fce_core.storage.activity import idle
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    found = find_run(store := open_store(), run)
    store.require_artifacts()
    with idle(store, found.id), prefect_server(to_train=True):
        from flows import pipeline

        pipeline.resume(found.id)
    _report(found.id, json)


def retrain(
    model: options.Model = None,
    data: Annotated[str | None, Option(help="A source in place of the champion's.")] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A recipe in place of the champion's.")
    ] = None,
    settings: options.Settings = None,
    min_patients: Annotated[int | None, Option(min=1, help="Fewest patients for the gate.")] = None,
    sensitivity_margin: Annotated[
        float | None, Option(min=0, max=1, help="How far sensitivity may fall.")
    ] = None,
    confidence: Annotated[float | None, Option(help="How sure the gate must be of a gain.")] = None,
    accept_loss: Annotated[
        bool, Option("--accept-loss", help="Go on though the source has lost patients or images.")
    ] = False,
    workers: options.Workers = False,
    json: options.Json = False,
) -> None:
    """Read the champion's source again, train its recipe, and challenge it."""
    from fce_core.pipeline.retrain import find_champion
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    champion = find_champion(open_store(), model)
    with prefect_server(temporary=not workers, to_train=True):
        from flows import retraining
        from flows.dispatch import fanning_out

        with fanning_out(workers):
            run = retraining.retrain(
                champion.model,
                data,
                recipe,
                set=settings,
                min_patients=min_patients,
                sensitivity_margin=sensitivity_margin,
                confidence=confidence,
                accept_loss=accept_loss,
            )
    _report(run, json)


def fit_hybrids(
    run: options.Run = "latest",
    grid_search: Annotated[
        bool | None, Option(help="Search each head's settings. By default, as the recipe says.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Fit the six hybrid heads again on a run's encoders, as a new run and version."""
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    found = find_run(open_store(), run)
    with prefect_server(to_train=True):
        from flows import pipeline

        refitted = pipeline.fit_hybrids(found.id, grid_search)
    _report(refitted, json)


def evaluate(
    run: options.Run,
    data: options.Data,
    include_seen: Annotated[
        bool, Option("--include-seen", help="Also score the patients that the model trained on.")
    ] = False,
    labels: options.Labels = None,
    patient_pattern: options.PatientPattern = None,
    layout: options.Layout = "auto",
    json: options.Json = False,
) -> None:
    """Score a stored model on another dataset, and name what it has seen before."""
    from fce_cli.views import print_audit, print_evaluation
    from fce_core.pipeline.prepare import prepare_to_score
    from fce_core.storage.datasets import exact_reference
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    store = open_store()
    found = find_run(store, run)
    preparation = prepare_to_score(
        store, data, options.source_options(labels, patient_pattern, None, layout)
    )
    print_audit(preparation, sys.stderr)
    with prefect_server(to_train=True):
        from flows import pipeline

        result = pipeline.evaluate(found.id, exact_reference(preparation), include_seen)
    assert result is not None
    if json:
        overall = result.evaluation.overall.model_dump() if result.evaluation else {}
        print_json({key: overall.get(key, {}) for key in ("metrics", "intervals")} | dict(result))
        return
    for caution in result.cautions():
        print_wrapped(caution, "! ")
    if result.evaluation is None:
        raise FceError(
            "The model has seen every patient of this dataset, so nothing is left to score."
        )
    print_evaluation(result.evaluation, result.protocol_note, full=True)


def _run(
    data: str,
    recipe: "Recipe",
    source: "SourceOptions | None",
    name: str | None,
    model: str | None = None,
    workers: bool = False,
) -> str:
    from fce_cli.views import print_audit
    from fce_core.pipeline.prepare import prepare
    from fce_core.pipeline.start import check_models, name_for, plan_run
    from fce_core.storage.datasets import exact_reference
    from fce_core.storage.store import open_store
    from flows.server import prefect_server

    # The data and the split are resolved first, so that a mistake does not wait for a server.
    check_models([recipe])
    store = open_store()
    preparation = prepare(store, data, source, name)
    print_audit(preparation, sys.stderr)
    name_for(store, plan_run(store, preparation, recipe), model)
    with prefect_server(temporary=not workers, to_train=True):
        from flows import pipeline
        from flows.dispatch import fanning_out

        with fanning_out(workers):
            return pipeline.run(exact_reference(preparation), recipe, model)


def _report(run: str, json: bool, example: str = "IMAGE_OR_FOLDER") -> None:
    from fce_cli.views import print_run
    from fce_core.pipeline.summaries import summarise
    from fce_core.storage.store import open_store

    summary = summarise(open_store(), run)
    if json:
        print_json(summary)
    else:
        say()
        print_run(summary)
        say(f"\nNext: fce predict {example} --model {run}\n      fce show {run}")
