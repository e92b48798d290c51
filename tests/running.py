"""Runs of a tiny recipe, made step by step with no flow."""

import secrets

from fce_core import load_recipe
from fce_core.pipeline.embedding import embed
from fce_core.pipeline.encoders import make_encoders
from fce_core.pipeline.evaluate import evaluate_run
from fce_core.pipeline.heads import fit_heads
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.register import register
from fce_core.pipeline.start import plan_run, start_run
from fce_core.pipeline.summaries import summarise
from fce_core.storage import runs
from fce_core.storage.evaluations import load_predictions
from tests.making import TINY


def started(store, data, recipe="default", source=None, gate=None, owner=None, **settings):
    recipe = load_recipe(recipe, **settings if recipe == "probe" else TINY | settings)
    plan = plan_run(store, prepare(store, str(data), source), recipe)
    return start_run(store, plan, owner or secrets.token_hex(), gate=gate)


def score(store, run):
    for step in (make_encoders, embed, fit_heads, evaluate_run):
        step(store, run)


def finish(store, run):
    score(store, run)
    register(store, run)
    return summarise(store, run)


def finished(store, data, *arguments, **settings):
    return finish(store, started(store, data, *arguments, **settings))


def stored(store, run):
    return load_predictions(store, runs.find_run(store, run))
