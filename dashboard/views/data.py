"""A dataset version: what it holds, its audit, and its images before and after normalisation."""

from typing import Any

import streamlit as st
from PIL import Image

from dashboard import widgets
from fce_core.data.sampling import evenly
from fce_core.reporting.charts import count_chart
from fce_core.storage.datasets import image_paths, list_preparations, load_dataset
from fce_core.storage.store import open_store
from fce_core.text.markdown import plain

_EXAMPLES = 6


def show() -> None:
    if not (found := {str(row.id): row for row in list_preparations(open_store())}):
        st.info("There is no data yet. In a terminal, run `fce prepare DATA`, or `fce demo`.")
        return
    titles = {
        key: f"{row.name} · version {row.dataset_id} · {row.created_at:%Y-%m-%d %H:%M} UTC"
        for key, row in found.items()
    }
    preparation = found[widgets.linked_choice("Dataset version", "data", titles)]
    audit = preparation.audit
    if preparation.synthetic:
        st.warning("These images are synthetic.")
    for note in audit.notes:
        st.warning(plain(note))
    contents, findings, stain = st.tabs(
        ["Contents", f"Audit ({len(audit.problems):,})", "Stain normalisation"], on_change="rerun"
    )
    with contents:
        widgets.table([("Source", preparation.source), *audit.facts()])
        tallies = {
            "class": audit.classes,
            "subtype": audit.subtypes,
            "magnification": {f"{name}×": n for name, n in audit.magnifications.items()},
            "site": audit.sites,
            "patient": dict(
                sorted(audit.images_by_patient.items(), key=lambda item: -item[1])[:12]
            ),
        }
        titled = {"patient": "The patients with most images"}
        widgets.charts(
            count_chart(titled.get(k, f"Images by {k}"), n) for k, n in tallies.items() if n
        )
    with findings:
        if not audit.problems:
            st.success("The audit found nothing.")
        elif findings.open:
            rows = ([p.kind.replace("_", " "), p.path, p.detail] for p in audit.problems)
            widgets.table([["Finding", "File", "Detail"], *rows])
    with stain:
        if stain.open:
            st.caption("Images of different patients, brought to the median look of this version.")
            for title, row in _stain_examples(preparation.dataset_id).items():
                st.markdown(f"**{title}**")
                for column, (name, image) in zip(st.columns(_EXAMPLES), row, strict=False):
                    column.image(
                        image, plain(name) if title == "As scanned" else None, width="stretch"
                    )


@st.cache_resource(max_entries=4, show_spinner="Normalising")
def _stain_examples(dataset: str) -> dict[str, list[tuple[str, Image.Image]]]:
    import torch

    from fce_core.data.stain import StainReference
    from fce_core.encoders.transform import InputSize, Transform

    store = open_store()
    by_group = list({sample.group: sample for sample in load_dataset(store, dataset)}.values())
    spread = by_group[evenly(by_group, 24)]
    plain_colours = Transform(size=InputSize(height=160, width=240), crop=None, mean=(), std=())
    (sizees,) = plain_colours.size.read(image_paths(store, spread), len(spread))
    images = plain_colours.colours(sizees, torch.device("cpu"))
    shown = evenly(spread, _EXAMPLES)
    rows: dict[str, Any] = {"As scanned": images[shown]}
    for method in ("reinhard", "macenko"):
        rows[method.title()] = StainReference.fit(method, [images]).apply(images[shown])
    return {
        title: [
            (sample.subtype or sample.label, Image.fromarray(image.numpy()))
            for sample, image in zip(
                spread[shown], (batch * 255).byte().permute(0, 2, 3, 1), strict=True
            )
        ]
        for title, batch in rows.items()
    }
