"""Writes the fixture of the present stored format: python -m tests.formats.make

Run it once, when the format's version rises. A fixture that is there is never made again.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from sqlalchemy import update

from fce_core import load_model
from fce_core.data.synthetic import draw_dataset
from fce_core.inference.formats import FORMAT_VERSION
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.report import write_report
from fce_core.pipeline.studies import record_study
from fce_core.storage.backups import back_up
from fce_core.storage.store import open_store
from fce_core.storage.tables import PreparationRow
from fce_core.studies.study import Study
from tests.making import TINY, tissue
from tests.running import finished

SETTINGS = {"stages": True, "balanced_heads": True, "stain": "reinhard", "epochs": 6}


def make(work, archive):
    os.environ["FCE_HOME"] = str(work / "home")
    store, data = open_store(), draw_dataset(work / "lab", 14, 2, (72, 48))
    run = finished(store, data, **SETTINGS)
    record_study(
        store, Study(name="one", set=TINY | SETTINGS, seeds=[0]), prepare(store, str(data))
    )
    write_report(store, run.run)
    with store.session() as session:
        session.execute(update(PreparationRow).values(source="/data/lab"))

    back_up(store, (folder := work / "fixture") / "store")
    tissue(7).save(image := folder / "image.png")
    model = load_model(run.run)
    expected = {
        "run": run.run,
        "metrics": run.metrics,
        "answers": {head: model.predict(image, head)[0].probabilities for head in model.heads},
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1))
    shutil.make_archive(archive.with_suffix(""), "zip", folder)


if __name__ == "__main__":
    if not (archive := Path(__file__).with_name(f"version-{FORMAT_VERSION}.zip")).exists():
        with tempfile.TemporaryDirectory() as work:
            make(Path(work), archive)
