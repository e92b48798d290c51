"""Working out what a folder of images is, and what it says of each image."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fce_core.data import archives, breakhis, patient_patterns, sheets
from fce_core.data.decoding import ImageError, check_file
from fce_core.data.files import is_document, relative_name, walk
from fce_core.data.folder_layout import from_breakhis_names, from_class_folders
from fce_core.data.names import check_name
from fce_core.data.samples import Problem, Sample
from fce_core.data.sheet_layout import from_sheet
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

SYNTHETIC_MARKER = "SYNTHETIC.txt"


class SourceOptions(BaseModel):
    """How to read a source. The defaults suit BreakHis and a folder per class."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    labels: str | None = Field(default=None, description="A CSV, TSV or xlsx label sheet.")
    patient_pattern: str | None = Field(
        default=None, description="A regular expression whose first group is the patient id."
    )
    fold_files: str | None = Field(
        default=None, description="BreakHis's dsfold*.txt or Folds.csv, or their folder."
    )
    layout: Literal["auto", "folders"] = Field(
        default="auto", description="'folders' takes classes from folders whatever else is there."
    )

    def anchored(self) -> "SourceOptions":
        """With paths that mean the same from any working folder."""
        given = {"labels": self.labels, "fold_files": self.fold_files}
        paths = {key: Path(text).expanduser() for key, text in given.items() if text}
        return self.model_copy(update={k: str(p.resolve()) for k, p in paths.items() if p.exists()})


@dataclass(frozen=True)
class Annotated:
    """A source before its images are read."""

    layout: str
    samples: list[Sample]
    paths: dict[str, Path]
    problems: list[Problem]
    synthetic: bool


@contextmanager
def opened(source: Path, scratch: Path) -> Iterator[Path]:
    """The source as a folder. An archive is unpacked under `scratch` for the duration."""
    if source.is_dir():
        yield source
    elif archives.is_archive(source):
        with TemporaryDirectory(dir=scratch) as folder:
            yield archives.unpack(source, Path(folder))
    else:
        try:
            check_file(source)
        except ImageError as error:
            raise FceError(f"{source}: {error}.") from error
        hint = " Give a sheet with --labels." if source.suffix.lower() in sheets.SUFFIXES else ""
        raise FceError(f"{source} is not a folder of images, a .zip or a .tar.gz.{hint}")


def annotate(root: Path, options: SourceOptions) -> Annotated:
    files = list(walk(root))
    paths, problems = {}, []
    for path in (file for file in files if not is_document(file)):
        name = relative_name(path, root)
        try:
            check_file(path)
            paths[name] = path
        except ImageError as error:
            problems.append(Problem(error.kind, name, str(error)))
    if not paths:
        cause = f" {problems[0].path}: {problems[0].detail}." if problems else ""
        raise FceError(f"The source holds no images.{cause}")

    images = list(paths)
    nearby = [f for f in files if f.parent == root and f.suffix.lower() in sheets.SUFFIXES]
    is_breakhis = 2 * sum(breakhis.parse_name(image) is not None for image in images) > len(images)
    if sheet := _sheet(root, nearby, options):
        layout = f"label sheet {sheet.name}"
        samples, skipped = from_sheet(sheets.read_sheet(sheet), images)
    elif is_breakhis and options.layout == "auto":
        layout = "BreakHis file names"
        samples, skipped = from_breakhis_names(images)
    else:
        layout = "a folder per class"
        samples, skipped = from_class_folders(images)
        samples = [_with_breakhis_case(s) for s in samples] if is_breakhis else samples
    if not samples:
        raise FceError(_why_unlabelled(skipped, sheet, nearby))

    if options.patient_pattern:
        samples = patient_patterns.with_patients(samples, options.patient_pattern)
    samples = [_tidy(sample) for sample in samples]
    for sample in samples:  # whose names may come from a path
        check_name(sample.label, f"{sample.image}: the class")
        check_name(sample.patient, f"{sample.image}: the patient id")
    for column, words in (("patient", "patient id"), ("split", "train, validation or test folder")):
        gaps = [s.image for s in samples if getattr(s, column) is None]
        if 0 < len(gaps) < len(samples):
            raise FceError(f"Other images have a {words}, but these have none: {listing(gaps, 3)}.")
    if fold_files := _fold_files(files if is_breakhis else [], options):
        samples = breakhis.with_official_folds(samples, fold_files)
    synthetic = (root / SYNTHETIC_MARKER).exists()
    return Annotated(layout, samples, paths, problems + skipped, synthetic)


def _sheet(root: Path, nearby: list[Path], options: SourceOptions) -> Path | None:
    if options.labels:
        given = Path(options.labels).expanduser()
        return root / given if not given.exists() and (root / given).exists() else given
    named = [path for path in nearby if path.stem.lower() == "labels" and options.layout == "auto"]
    if len(named) > 1:
        raise FceError(f"Choose a sheet with --labels: {listing(path.name for path in named)}.")
    return named[0] if named else None


def _fold_files(files: list[Path], options: SourceOptions) -> list[Path]:
    if not options.fold_files:
        return list(filter(breakhis.is_fold_file, files))
    given = Path(options.fold_files).expanduser()
    found = list(filter(breakhis.is_fold_file, walk(given))) if given.is_dir() else [given]
    if not found or not found[0].is_file():
        raise FceError(f"Found no dsfold*.txt or Folds.csv at {given}.")
    return found


def _with_breakhis_case(sample: Sample) -> Sample:
    named = breakhis.parse_name(sample.image)
    return replace(named, label=sample.label, subtype=None, split=sample.split) if named else sample


def _tidy(sample: Sample) -> Sample:
    """The two binary classes have one spelling, since scripts and sensitivity depend on it."""
    label = sample.label.lower()
    return replace(sample, label=label) if label in ("benign", "malignant") else sample


def _why_unlabelled(skipped: list[Problem], sheet: Path | None, nearby: list[Path]) -> str:
    if sheet:
        return f"No row of {sheet} gives a labelled image. {skipped[0].path}: {skipped[0].detail}."
    return (
        "The images have no labels. Put them in a folder per class, or give a sheet with "
        f"--labels {nearby[0].name if nearby else 'SHEET'}."
    )
