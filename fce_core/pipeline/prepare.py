"""Reading a source into an audited dataset version."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from fce_core.data import archives, sources
from fce_core.data.audit import audit
from fce_core.data.groups import with_groups
from fce_core.data.names import check_name
from fce_core.data.samples import Problem, Sample, in_canonical_order
from fce_core.data.scanning import ImageFacts, scan
from fce_core.data.signature import signature
from fce_core.data.sources import Annotated, SourceOptions
from fce_core.pipeline.sources import is_remote, is_source, local_copy
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import progress
from fce_core.runtime.retries import repeated_if_cut_off
from fce_core.storage import datasets
from fce_core.storage.datasets import Preparation, Reading
from fce_core.storage.locks import LockLost
from fce_core.storage.store import Store

_IMAGES_PER_COMMIT = 1000


def prepare(
    store: Store,
    data: str,
    options: SourceOptions | None = None,
    name: str | None = None,
    *,
    on_trial: bool = False,
    at: datetime | None = None,
) -> Preparation:
    """Read the folder, archive or `s3://` prefix, or else find the dataset that had that name `at`.

    Stored copies of its images that are damaged are replaced. A reading `on_trial` does not become
    what its name or 'latest' means, until `datasets.give_name`.
    """
    options = options or SourceOptions()
    check_name(data, "The source")
    if not is_source(data):
        found = datasets.find_preparation(store, data, at)
        if options != SourceOptions() or name:
            raise FceError(
                f"'{data}' is already prepared. To read it another way, give its source, "
                f"{found.source}."
            )
        return found

    source = data if is_remote(data) else str(Path(data).expanduser().resolve())
    if options == SourceOptions() and not name:
        _require_one_meaning(store, data, source)
    name = name or _name_of(Path(source))
    check_name(name, "The dataset's name")

    def record(path: Path) -> Preparation:
        with datasets.locked(store):
            mark = None if is_remote(source) else signature(path, options)
            reading = _unchanged(store, mark)
            # A watch looks every hour, which is too often to read all the stored images.
            if reading is None or not (on_trial or datasets.is_whole(store, reading.dataset_id)):
                reading = _prepared(store, path, options)
            return datasets.add_preparation(
                store, reading, name, source, options.anchored(), mark, named=not on_trial
            )

    with local_copy(store, source) as path:
        return repeated_if_cut_off(partial(record, path), LockLost)


def prepare_to_score(
    store: Store, data: str, options: SourceOptions | None = None, at: datetime | None = None
) -> Preparation:
    """As `prepare`, but another site's folder does not take its name from a dataset."""
    found = prepare(store, data, options, on_trial=True, at=at)
    if not found.named:
        is_taken = found.name in datasets.names_of(store)
        if not is_taken or datasets.find_preparation(store, found.name).source == found.source:
            datasets.give_name(store, found.id)
    return found


def _require_one_meaning(store: Store, data: str, source: str) -> None:
    """A bare name may be a folder here, and also a dataset that was read in another way."""
    if data in datasets.names_of(store):
        known = datasets.find_preparation(store, data)
        if known.source != source or known.options != SourceOptions():
            raise FceError(
                f"'{data}' is a path here, and also a dataset that was read from another place or "
                f"with other options. Write {datasets.exact_reference(known)} for the dataset, or "
                f"./{data} to read the path with no options."
            )


def _unchanged(store: Store, mark: str | None) -> Reading | None:
    """What these very files gave before."""
    earlier = datasets.preparation_signed(store, mark) if mark else None
    # A file may have been unreadable for a passing reason.
    if not earlier or any(problem.kind == "unreadable" for problem in earlier.audit.problems):
        return None
    return earlier


def _prepared(store: Store, path: Path, options: SourceOptions) -> Reading:
    with sources.opened(path, store.scratch) as root:
        annotated = sources.annotate(root, options)
        samples, skipped = _read(store, annotated)
    if not samples:
        raise FceError(f"No image of the source is usable. {skipped[0].path}: {skipped[0].detail}.")
    samples = with_groups(in_canonical_order(samples))
    return Reading(
        dataset_id=datasets.save_dataset(store, samples),
        synthetic=annotated.synthetic,
        audit=audit(samples, annotated.layout, annotated.problems + skipped),
    )


def _read(store: Store, annotated: Annotated) -> tuple[list[Sample], list[Problem]]:
    known = datasets.known_images(store)
    paths = {sample.image: annotated.paths[sample.image] for sample in annotated.samples}
    results = scan(paths, known, partial(datasets.keep_image, store))
    samples, skipped = [], []
    new: list[ImageFacts] = []
    with progress("Reading images", len(paths)) as report:
        for done, (sample, found) in enumerate(zip(annotated.samples, results, strict=True), 1):
            report(done)
            if isinstance(found, Problem):
                skipped.append(found)
                continue
            if found.digest not in known:
                new.append(found)
            if len(new) == _IMAGES_PER_COMMIT:
                datasets.remember_images(store, new)
                new = []
            if found.blank:
                skipped.append(Problem("blank", sample.image, "it is one colour throughout"))
            else:
                samples.append(
                    replace(
                        sample,
                        width=found.width,
                        height=found.height,
                        digest=found.digest,
                        pixels=found.pixels,
                    )
                )
    datasets.remember_images(store, new)
    return samples, skipped


def _name_of(source: Path) -> str:
    suffix = next((s for s in archives.SUFFIXES if source.name.lower().endswith(s)), "")
    return source.name[: len(source.name) - len(suffix)]
