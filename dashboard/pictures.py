"""Models and images for the pages, kept in memory between views."""

from typing import TYPE_CHECKING

import streamlit as st
from PIL import Image

from fce_core.data.decoding import decode
from fce_core.storage import runs
from fce_core.storage.datasets import image_path
from fce_core.storage.store import open_store

if TYPE_CHECKING:
    from fce_core.inference.predictor import Predictor

_THUMBNAIL = (480, 480)


@st.cache_resource(max_entries=4, show_spinner="Loading the model")
def model(run: str) -> "Predictor":
    from fce_core.inference.predictor import Predictor
    from fce_core.storage.bundles import load_bundle

    store = open_store()
    # On the CPU, so that a page never holds a GPU that a run is waiting for.
    return Predictor(load_bundle(store, runs.find_run(store, run)), "cpu")


def stored_image(digest: str) -> Image.Image:
    return decode(image_path(open_store(), digest))


@st.cache_resource(max_entries=200, show_spinner=False)
def thumbnail(digest: str) -> Image.Image:
    return small(stored_image(digest))


def small(image: Image.Image) -> Image.Image:
    (image := image.copy()).thumbnail(_THUMBNAIL)
    return image
