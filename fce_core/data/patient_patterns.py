"""Reading patient ids out of paths, and offering a pattern that would."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fce_core.data.samples import Sample, folded
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted, listing

_COMMON_PATTERNS = (
    r"(?i)(?:^|[^a-z])((?:patient|case|pat|pt|p)[-_ ]?\d+)",
    r"([^/]+)/[^/]+$",
    r"^([^_]+)_",
    r"^(.+)[-_ ][^-_ ]+$",
)


def with_patients(samples: Sequence[Sample], pattern: str) -> list[Sample]:
    """The id is the pattern's first group, in the file name or, if it has a '/', in the path."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise FceError(f"The patient pattern is not a regular expression: {error}.") from error
    spelling: dict[str, str] = {}
    found = []
    for sample in samples:
        match = compiled.search(sample.image if "/" in pattern else sample.file_name)
        patient = match and match[min(1, compiled.groups)]
        if not patient:
            raise FceError(f"The patient pattern '{pattern}' finds no id in {sample.image}.")
        found.append(replace(sample, patient=spelling.setdefault(folded(patient), patient)))
    return found


def offer(samples: Sequence[Sample]) -> str:
    """What to tell a user whose images have no patient ids. A guess is never applied unasked."""
    classes = len({s.label for s in samples})
    for pattern in _COMMON_PATTERNS:
        try:
            patients = sorted({s.patient or "" for s in with_patients(samples, pattern)})
        except FceError:
            continue
        if 2 * classes < len(patients) < len(samples):
            return (
                f"--patient-pattern '{pattern}' would read {counted(len(patients), 'patient')} "
                f"from the names ({listing(patients, 3)}). Add it if those are your patients."
            )
    return (
        "Give a sheet with a patient column (--labels), or read the ids from the file names, "
        "as in --patient-pattern '^([^_]+)_'."
    )
