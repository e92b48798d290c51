"""Recording splits, so that a dataset keeps its split and a grown one inherits it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np
from sqlalchemy import select

from fce_core.data.manifest import read_samples, write_samples
from fce_core.data.samples import Sample
from fce_core.data.splits import Split, SplitPlan, make_split
from fce_core.runtime.digests import fingerprint
from fce_core.storage.datasets import Preparation, load_dataset
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow, SplitRow


def split_id(dataset: str, plan: SplitPlan) -> str:
    return fingerprint(dataset, _plan_id(plan))


def recorded_split(store: Store, preparation: Preparation, plan: SplitPlan) -> Split:
    """The dataset's split under this plan. It is made once, and read from then on."""
    identity = split_id(preparation.dataset_id, plan)
    with locked(store):
        with store.session() as session:
            is_recorded = session.get(SplitRow, identity) is not None
        if not is_recorded:
            samples = load_dataset(store, preparation.dataset_id)
            earlier = list(_related(store, preparation.name, samples, plan))
            _record(store, identity, preparation.dataset_id, make_split(samples, plan, earlier))
    return load_split(store, identity)


def locked(store: Store) -> AbstractContextManager[None]:
    return store.lock("the splits")


def load_split(store: Store, split: str) -> Split:
    with store.session() as session:
        row = session.get_one(SplitRow, split)
    samples, columns = read_samples(store.artifacts.path(row.artifact))
    return Split(SplitPlan(**row.plan), samples, np.array(columns["sides"]).T, row.notes)


def _record(store: Store, identity: str, dataset: str, split: Split) -> None:
    row = SplitRow(
        id=identity,
        dataset_id=dataset,
        plan_id=_plan_id(split.plan),
        plan=split.plan.model_dump(),
        notes=split.notes,
        artifact=f"splits/{identity}.parquet",
    )
    with store.artifacts.writing(row.artifact) as draft:
        write_samples(draft, split.samples, sides=split.subsets.T.tolist())
    with store.session() as session:
        session.add(row)


def _related(
    store: Store, name: str, samples: Sequence[Sample], plan: SplitPlan
) -> Iterator[Split]:
    """This plan's splits of the datasets that have the same name or share an image."""
    with store.session() as session:
        rows = session.scalars(select(SplitRow).where(SplitRow.plan_id == _plan_id(plan))).all()
        named = select(PreparationRow.dataset_id).filter_by(name=name, named=True)
        namesakes = set(session.scalars(named))
    pixels = {sample.pixels for sample in samples}
    for row in rows:
        split = load_split(store, row.id)
        if row.dataset_id in namesakes or any(s.pixels in pixels for s in split.samples):
            yield split


def _plan_id(plan: SplitPlan) -> str:
    # Without the defaults, an id survives the addition of a field.
    return fingerprint(plan.model_dump(exclude_defaults=True))
