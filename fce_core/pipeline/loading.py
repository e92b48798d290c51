"""Turning a reference into a model that predicts."""

from pathlib import Path

from fce_core.inference.formats import MANIFEST, BundleFiles, read_bundle
from fce_core.inference.predictor import Predictor
from fce_core.runtime.errors import FceError
from fce_core.storage.keys import weights_key


def load_model(ref: str | Path | None = None, device: str = "auto") -> Predictor:
    """The model of a run, of `name@alias` or of a bundle's folder. Without `ref`, the default."""
    if ref is not None and (folder := bundle_folder(ref)):
        return Predictor(read_bundle(_files_in(folder)), device)

    # A bundle's path needs no database, so that is imported only now.
    from fce_core.storage.bundles import load_bundle
    from fce_core.storage.runs import default_run, find_run
    from fce_core.storage.store import open_store

    store = open_store()
    run = default_run(store) if ref is None else find_run(store, str(ref))
    return Predictor(load_bundle(store, run), device)


def bundle_folder(ref: str | Path) -> Path | None:
    """None if the reference is not a path, and so names something in the store."""
    path = Path(ref).expanduser()
    folder = path.parent if path.name == MANIFEST else path
    if (folder / MANIFEST).is_file():
        return folder
    if (len(path.parts) > 1 and "@" not in path.name) or isinstance(ref, Path):
        raise FceError(f"{ref} is not a model bundle: it has no {MANIFEST}.")
    return None


def _files_in(folder: Path) -> BundleFiles:
    """An export has its weights in it. A store's `runs/RUN/bundle` has them three levels up."""

    def locate_weights(name: str) -> Path:
        for path in (folder / name, folder / "../../.." / weights_key(Path(name).stem)):
            if path.exists():
                return path
        raise FceError(
            f"The model's file {folder / name} is missing. To copy a model out of a store with "
            "its weights, use `fce export`."
        )

    return BundleFiles(folder.joinpath, locate_weights)
