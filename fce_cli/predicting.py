"""`fce predict`, `fce batch` and `fce export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_csv, print_json, print_table, print_wrapped, say, write_text
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

if TYPE_CHECKING:
    from fce_core.inference.decisions import DecisionRule, Prediction
    from fce_core.inference.predictor import Predictor

_MODEL_HELP = "A run, name@alias or a bundle's folder. If left out, the default model."


def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Image files or folders.")],
    model: Annotated[str | None, Option(metavar="REF", help=_MODEL_HELP)] = None,
    head: Annotated[
        str | None, Option(help="network, logistic, lda, svm, knn, tree or naive_bayes.")
    ] = None,
    sensitivity: Annotated[
        float | None, Option(help="For two classes: move the threshold to aim at this.")
    ] = None,
    one_patient: Annotated[
        bool, Option("--one-patient", help="Combine all the images into one answer.")
    ] = False,
    patient_pattern: options.PatientPattern = None,
    heat_maps: Annotated[
        Path | None, Option(metavar="FOLDER", help="Save each image's heat map here.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    csv: Annotated[
        bool, Option("--csv", help="Print CSV, with every class's probability.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Classify images with a stored model, one by one or by patient."""
    if not any(path.exists() for path in paths):
        raise FceError(f"There is no file or folder {listing(paths)}.")
    if (csv and json) or (one_patient and patient_pattern):
        raise FceError("Choose --csv or --json, and --one-patient or --patient-pattern.")
    from fce_core.inference.decisions import brief_table, prediction_rows
    from fce_core.pipeline.loading import load_model

    predictor = load_model(model, device)
    bundle, rule = predictor.bundle, predictor.decision_rule(head, sensitivity)
    about = "trained on synthetic images" if bundle.synthetic else f"tested on: {bundle.protocol}"
    if threshold := rule.threshold_text():
        about += f". Threshold: {threshold}"
    print_wrapped(f"Model {bundle.run}, {about}.", file=sys.stderr)
    if heat_maps:
        predictions = _explained(predictor, paths, head, sensitivity, heat_maps)
    else:
        predictions = predictor.predict(paths, head, sensitivity)
    if not predictions:
        raise FceError(f"There are no images in {listing(paths)}.")
    none_read = all(prediction.status == "error" for prediction in predictions)
    if by_patient := bool(one_patient or patient_pattern):
        predictions = _by_patient(predictions, rule, patient_pattern)

    if json:
        print_json(predictions)
    elif csv:
        print_csv(prediction_rows(predictions, predictor.classes))
    else:
        print_table(brief_table(predictions, "Patient" if by_patient else "Image"))
    if none_read:
        raise FceError("No image could be read.")


def batch(
    batch: Annotated[str, Argument(metavar="ID", help="As a predict-batch flow run gives it.")],
) -> None:
    """Print all the answers of a batch prediction, as CSV."""
    from fce_core.storage.batches import batch_file
    from fce_core.storage.store import open_store

    write_text(batch_file(open_store(), batch).read_bytes().decode("utf-8-sig"))


def export(
    model: Annotated[str | None, Argument(metavar="REF", help=_MODEL_HELP)] = None,
    out: Annotated[Path | None, Option(help="A new folder. By default, named for the run.")] = None,
    onnx: Annotated[bool, Option(help="Also write model.onnx.")] = True,
    json: options.Json = False,
) -> None:
    """Write a bundle that predicts with no database, and an ONNX file that agrees with it."""
    from fce_core.inference import exporting
    from fce_core.inference.onnx_graph import NoOnnxForm
    from fce_core.pipeline.loading import load_model

    predictor = load_model(model, "cpu")
    out = out or Path(f"fce-{predictor.bundle.run}")
    if out.exists() and any(out.iterdir()):
        raise FceError(f"{out} is not empty. Name a new folder with --out.")
    exporting.export_bundle(predictor.bundle, out)
    file, difference = out / "model.onnx" if onnx else None, None
    if file:
        try:
            difference = exporting.write_onnx(predictor, file)
        except NoOnnxForm as error:
            raise FceError(f"The bundle is in {out}, but it has no ONNX file: {error}.") from error
    if json:
        print_json(
            {"run": predictor.bundle.run, "bundle": out, "onnx": file, "difference": difference}
        )
        return
    say(f"The bundle is in {out}.")
    if file:
        say(f"{file} agrees with it within {difference:.0e} on three drawn images.")
    say(f"Next: fce predict IMAGE_OR_FOLDER --model {out}")


def _explained(
    predictor: "Predictor",
    paths: list[Path],
    head: str | None,
    sensitivity: float | None,
    folder: Path,
) -> "list[Prediction]":
    from fce_core.inference.inputs import sources

    inputs, predictions = list(sources(paths)), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, source in enumerate(inputs, start=1):
        explanation = predictor.explain(source, head, sensitivity)
        predictions.append(explanation.prediction)
        if explanation.view:
            # Numbered, because files in different folders may share a name.
            name = f"{number:04}-{Path(str(source)).stem}-heat.png"
            explanation.overlay().save(folder / name)
    return predictions


def _by_patient(
    predictions: "list[Prediction]", rule: "DecisionRule", pattern: str | None
) -> "list[Prediction]":
    from fce_core.data.patient_patterns import with_patients
    from fce_core.data.samples import Sample

    for prediction in predictions:
        if not prediction.probabilities:
            say(f"Not classified: {prediction.path}: {prediction.reason}", sys.stderr)
    if pattern is None:
        return [rule.combine(predictions)]
    named = with_patients([Sample(Path(a.path or "").as_posix(), "") for a in predictions], pattern)
    patients: dict[str | None, list[Prediction]] = {}
    for sample, prediction in zip(named, predictions, strict=True):
        patients.setdefault(sample.patient, []).append(prediction)
    return [rule.combine(images, patient) for patient, images in patients.items()]
