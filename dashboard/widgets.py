"""What several pages draw. Everything that a user named goes through `plain` or into a table."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import streamlit as st

from fce_core.reporting.charts import Chart
from fce_core.runtime.errors import FceError
from fce_core.storage.listing import ListedRun
from fce_core.text.markdown import markdown_table, plain

NO_RUNS = "There are no runs yet. In a terminal, run `fce demo`, or `fce run DATA` on your images."


@contextmanager
def messages() -> Iterator[None]:
    """A failure that a user can act on, such as a store that is down, as a plain message."""
    try:
        yield
    except FceError as error:
        st.error(plain(str(error)))


def heading(title: str, caption: str | None = None) -> None:
    st.markdown(f"#### {plain(title)}")
    if caption:
        st.caption(plain(caption))


def table(rows: Sequence[Sequence[str]]) -> None:
    """A short table is shown whole. A long one scrolls, and can be sorted and searched."""
    if len(rows) <= 16:
        st.markdown(markdown_table(rows))
    else:
        st.dataframe([dict(zip(rows[0], row, strict=True)) for row in rows[1:]], hide_index=True)


def charts(specs: Iterable[Chart], width: int = 295, height: int = 340) -> None:
    """Side by side, wrapping at the page's edge."""
    with st.container(horizontal=True):
        for spec in specs:
            crowded = max(0, spec.get("height", 0) - 230)  # by many classes, which need room
            wide, high = width + 2 * crowded + 100 * bool(crowded), height + 4 * crowded
            st.vega_lite_chart(spec=spec | {"width": wide, "height": high}, width=wide, height=high)


def run_title(run: ListedRun) -> str:
    return f"{run.run} · {run.recipe} · {run.data_text} · {run.protocol}"


def linked_choice(label: str, key: str, titles: dict[str, str]) -> str:
    """A drop-down whose choice is in the address, so that a link reopens it."""
    options, linked = list(titles), st.query_params.get(key)
    if linked and linked not in titles:
        st.warning(plain(f"The link names '{linked}', which is not in this store."))
    index = options.index(linked) if linked in titles else 0
    chosen = st.selectbox(
        label, options, index, format_func=titles.__getitem__, key=f"choice {key}"
    )
    st.query_params[key] = chosen
    return chosen
