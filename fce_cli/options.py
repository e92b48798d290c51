"""Arguments and options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from fce_core.data.sources import SourceOptions

Data = Annotated[
    str, Argument(metavar="DATA", help="A folder, an archive, s3://… or a dataset's name.")
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, 'latest' or name@alias.")]
Model = Annotated[str | None, Argument(help="A model's name. If left out, the default model.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Workers = Annotated[bool, Option("--workers", help="Hand the training to the workers, and wait.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a recipe field. Repeatable.")
]
Name = Annotated[
    str | None, Option(help="What to call the dataset. By default, its folder's name.")
]
Labels = Annotated[str | None, Option(metavar="SHEET", help="A CSV, TSV or xlsx label sheet.")]
PatientPattern = Annotated[
    str | None, Option(metavar="REGEX", help="Read patient ids from file names: the first group.")
]
FoldFiles = Annotated[
    str | None, Option(metavar="PATH", help="BreakHis's dsfold*.txt or Folds.csv, or their folder.")
]
Layout = Annotated[
    Literal["auto", "folders"],
    Option(help="'folders' takes classes from folders, whatever the names or a sheet say."),
]


def source_options(
    labels: str | None,
    patient_pattern: str | None,
    fold_files: str | None = None,
    layout: Literal["auto", "folders"] = "auto",
) -> "SourceOptions":
    from fce_core.data.sources import SourceOptions

    return SourceOptions(
        labels=labels, patient_pattern=patient_pattern, fold_files=fold_files, layout=layout
    )
