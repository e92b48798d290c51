"""Downloading the official BreakHis archive."""

import tarfile
import zlib
from collections import Counter
from pathlib import Path

import pooch

from fce_core.data import breakhis
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

URL = "http://www.inf.ufpr.br/vri/databases/BreaKHis_v1.tar.gz"
FILE_NAME = "BreaKHis_v1.tar.gz"
TERMS = (
    "BreakHis is the work of Spanhol, Oliveira, Petitjean and Heutte (IEEE TBME 63(7), 2016). "
    "Use it for non-commercial research and cite that paper. Its terms are at "
    "https://web.inf.ufpr.br/vri/databases/breast-cancer-histopathological-database-breakhis/"
)


def fetch_breakhis(folder: Path, url: str = URL) -> Path:
    """Download the archive into `folder`, unless it is there, and check what it holds."""
    archive = folder / FILE_NAME
    if not archive.exists():
        pooch.get_logger().setLevel("WARNING")
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=60)
        try:
            # No checksum is published, so the counts below stand in for one.
            pooch.retrieve(url, None, FILE_NAME, folder, downloader=downloader)
        except OSError as error:
            raise FceError(
                f"Cannot download {url}: {error}. Try again, or give another address with --url."
            ) from error
    if cause := _mismatch(archive):
        raise FceError(f"{archive} is not the whole of BreakHis: {cause}. Delete it and try again.")
    return archive


def _mismatch(archive: Path) -> str | None:
    try:
        with tarfile.open(archive, "r:gz") as tar:
            samples = [s for m in tar if m.isfile() and (s := breakhis.parse_name(m.name))]
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        return f"it cannot be read to its end ({error})"
    counts = Counter(s.subtype for s in samples)
    wrong = [
        f"{counts[name]:,} {name} images, not {known:,}"
        for name, known in breakhis.KNOWN_IMAGES.items()
        if counts[name] != known
    ]
    if (patients := len({s.patient for s in samples})) != breakhis.KNOWN_PATIENTS:
        wrong.append(f"{patients} patients, not {breakhis.KNOWN_PATIENTS}")
    return f"it has {listing(wrong, 3)}" if wrong else None
