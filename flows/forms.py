"""Fields that several forms share. Each has the name of the command's option that it stands for."""

from typing import Annotated, Any, Literal

from pydantic import Field

from fce_core.data.sources import SourceOptions
from fce_core.data.splits import Protocol as SplitProtocol
from fce_core.data.tasks import Task as BreakhisTask
from fce_core.recipes import Recipe
from fce_core.recipes.choosing import ShippedRecipe


def _help(text: str) -> Any:
    return Field(description=text)


Data = Annotated[
    str,
    _help("A prepared dataset's name or id, 'latest', a folder, an archive or an s3:// prefix."),
]
Run = Annotated[str, _help("A run's id, the start of one, 'latest' or name@alias.")]
# The titles name the tabs that Prefect gives each alternative.
File = Annotated[str, Field(title="File")]
RecipeChoice = Annotated[ShippedRecipe, Field(title="Shipped")] | File | Recipe
Settings = Annotated[list[str] | None, _help("Recipe fields to change, each as in epochs=3.")]

Name = Annotated[str | None, _help("What to call the dataset. By default, its folder's name.")]
Labels = Annotated[str | None, _help("A CSV, TSV or xlsx label sheet.")]
PatientPattern = Annotated[
    str | None, _help("A regular expression whose first group is the patient id in a file's name.")
]
FoldFiles = Annotated[str | None, _help("BreakHis's dsfold*.txt or Folds.csv, or their folder.")]
Layout = Annotated[
    Literal["auto", "folders"],
    _help("'folders' takes classes from folders whatever else is there."),
]

Task = Annotated[BreakhisTask | None, _help("For BreakHis. Binary by default.")]
Magnification = Annotated[str | int | None, _help("Such as 40. All by default.")]
Protocol = Annotated[SplitProtocol | None, _help("How to split. By patient, where it can be.")]
Folds = Annotated[int | None, _help("Cross-validate, and serve the ensemble.")]
TestSite = Annotated[str | None, _help("Hold out this whole site for the test.")]
PositiveClass = Annotated[str | None, _help("The class that sensitivity is of.")]
Seed = Annotated[int | None, _help("Decides the split and training.")]


def source_options(
    labels: Labels, patient_pattern: PatientPattern, fold_files: FoldFiles, layout: Layout = "auto"
) -> SourceOptions:
    """A text box that is left empty means no value."""
    return SourceOptions(
        labels=labels or None,
        patient_pattern=patient_pattern or None,
        fold_files=fold_files or None,
        layout=layout,
    )
