"""A bundle as files. Every format is read into the one `Bundle`, and only the newest is written.

`bundle.json` describes the model and names the other files, each by its SHA-256: weights and arrays
as safetensors, and scikit-learn's estimators as skops. None is a pickle.
"""

import json

from pydantic import ValidationError

from fce_core.inference.bundle import Bundle
from fce_core.inference.formats import version_1, version_2
from fce_core.inference.formats.files import MANIFEST, BundleFiles, damaged
from fce_core.inference.formats.version_2 import FORMAT_VERSION, write_bundle
from fce_core.runtime.errors import FceError

__all__ = ["FORMAT_VERSION", "MANIFEST", "BundleFiles", "read_bundle", "write_bundle"]

_READERS = {1: version_1.read, 2: version_2.read}


def read_bundle(files: BundleFiles) -> Bundle:
    path = files.locate(MANIFEST)
    try:
        content = json.loads(path.read_bytes())
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise FceError(
                f"{path} has format version {version}, and this FCE reads up to "
                f"{FORMAT_VERSION}. Upgrade FCE."
            )
        return _READERS[version](content, files)
    except (OSError, ValueError, KeyError, TypeError, ValidationError) as error:
        raise damaged(path) from error
