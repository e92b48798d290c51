"""What a dataset holds, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from fce_core.data import patient_patterns
from fce_core.data.groups import unit_of
from fce_core.data.samples import Problem, Sample
from fce_core.data.tasks import classes_of, copies, has_subtypes, select
from fce_core.text.phrases import counted, listing

# One each for training, validation and test.
_PATIENTS_TO_TEST = 3


class Audit(BaseModel):
    layout: str
    images: int
    patients: int | None
    classes: dict[str, int]
    subtypes: dict[str, int]
    magnifications: dict[str, int]
    sites: dict[str, int]
    images_by_patient: dict[str, int]
    patients_by_class: dict[str, int]  # classes and subtypes alike
    usable: dict[str, int]  # images left once duplicates are removed, for 'classes' and 'subtypes'
    problems: list[Problem]
    notes: list[str]

    def facts(self) -> list[tuple[str, str]]:
        def tally(counts: dict[str, int], suffix: str = "") -> str:
            return listing((f"{name}{suffix} {n:,}" for name, n in counts.items()), 20)

        sizes = sorted(self.images_by_patient.values())
        span = " to ".join(dict.fromkeys(map(str, sizes[:1] + sizes[-1:])))
        spread = f", with {span} images each" if sizes else ""
        facts = {
            "Read as": self.layout,
            "Images": f"{self.images:,}",
            "Patients": f"{self.patients or 'unknown'}{spread}",
            "Classes": tally(self.classes),
            "Subtypes": tally(self.subtypes),
            "Patients by class": tally(self.patients_by_class),
            "Magnifications": tally(self.magnifications, "×"),
            "Sites": tally(self.sites),
        }
        return [(title, text) for title, text in facts.items() if text]


def audit(samples: Sequence[Sample], layout: str, skipped: Iterable[Problem]) -> Audit:
    """`samples` are the dataset's images, and `skipped` the files that did not become one."""
    patients: dict[str, set[str]] = defaultdict(set)
    for sample in (s for s in samples if s.patient):
        for name in filter(None, (sample.label, sample.subtype)):
            patients[name].add(sample.group)
    usable = {"classes": len(select(samples, None))}
    if has_subtypes(samples):
        usable["subtypes"] = len(select(samples, "subtype"))
    by_patient = _count(s.patient for s in samples)
    by_magnification = _count(s.magnification for s in samples)
    return Audit(
        layout=layout,
        images=len(samples),
        patients=len(by_patient) or None,
        classes=_count(s.label for s in samples),
        subtypes=_count(s.subtype for s in samples),
        magnifications=dict(sorted(by_magnification.items(), key=lambda item: float(item[0]))),
        sites=_count(s.site for s in samples),
        images_by_patient=by_patient,
        patients_by_class={name: len(groups) for name, groups in sorted(patients.items())},
        usable=usable,
        problems=[*skipped, *_duplicates(samples), *_mixed(samples), *_scarce(patients)],
        notes=list(_notes(samples)),
    )


def _count(values: Iterable[str | None]) -> dict[str, int]:
    return dict(sorted(Counter(filter(None, values)).items()))


def _duplicates(samples: Sequence[Sample]) -> Iterator[Problem]:
    for first, *others in copies(samples):
        for other in others:
            same = f"same pixels as {first.image}"
            if other.patient != first.patient:
                same += f" (patients {first.patient} and {other.patient} are kept together)"
            if other.label != first.label:
                detail = f"{same}, but {other.label} against {first.label}; neither is used"
            elif other.subtype != first.subtype:
                detail = (
                    f"{same}, but {other.subtype} against {first.subtype}; "
                    "a subtype run uses neither and a binary run uses one"
                )
            else:
                yield Problem("duplicate", other.image, f"{same}; one is used")
                continue
            yield Problem("conflicting_labels", other.image, detail)


def _mixed(samples: Sequence[Sample]) -> Iterator[Problem]:
    labels = defaultdict(set)
    for sample in (s for s in samples if s.patient):
        labels[sample.patient].add(sample.subtype or sample.label)
    for patient, names in labels.items():
        if len(names) > 1:
            yield Problem("several_labels", "", f"patient {patient} has {listing(sorted(names))}")


def _scarce(patients: dict[str, set[str]]) -> Iterator[Problem]:
    for name, groups in sorted(patients.items()):
        if len(groups) < _PATIENTS_TO_TEST:
            detail = (
                f"{name} has {counted(len(groups), 'patient')}, "
                "too few to be in training, validation and test at once"
            )
            yield Problem("few_patients", "", detail)


def _notes(samples: Sequence[Sample]) -> Iterator[str]:
    if len(classes := classes_of(samples)) < 2:
        yield f"Every image is {classes[0]}. A model can be scored on these, but not trained."
    if (unit := unit_of(samples)) != "patient":
        kept = "slides are kept apart instead" if unit == "slide" else "runs split by image"
        yield (
            f"There are no patient ids, so {kept}, and scores may overstate how a model does on a "
            f"new patient. {patient_patterns.offer(samples)}"
        )
