"""PNG files for the benchmarks, as many as are wanted, from a folder of BreakHis images."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageChops

from fce_core.data.files import is_document, walk


def png_copies(data: Path, work: Path, count: int) -> Path:
    """A folder of `count` files. Each further round of copies is shifted, so that none repeats."""
    sources = [path for path in walk(data) if not is_document(path)]
    (folder := work / f"images-{count}").mkdir(parents=True, exist_ok=True)

    def write(number: int) -> None:
        # Fewer than all are taken evenly, so that every class is among them.
        shift, index = divmod(number * max(count, len(sources)) // count, len(sources))
        slide, _, sequence = sources[index].stem.rpartition("-")
        if not (path := folder / f"{slide}-{shift + 1}{sequence}.png").exists():
            with Image.open(sources[index]) as image:
                shifted = ImageChops.offset(image, shift, 0)
            shifted.save(draft := path.with_name(f".{path.name}"), compress_level=2)
            draft.rename(path)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    return folder
