"""Download MovieLens 1M into the user's cache, and verify it against its published checksum."""

import sys
from pathlib import Path

from evenrank.errors import InputError

MOVIELENS_1M_URL = "https://files.grouplens.org/datasets/movielens/ml-1m.zip"
MOVIELENS_1M_CHECKSUM = "md5:c4d9eecfca2ab87c1945afe126590906"
MOVIELENS_TERMS = """\
MovieLens 1M (6 MB) belongs to GroupLens Research, University of Minnesota. In short, its terms
allow research use, provided that you:
  - state or imply no endorsement by the University or GroupLens;
  - credit it in publications (Harper and Konstan 2015, doi:10.1145/2827872);
  - do not redistribute it, or use it commercially, without their permission.
The README in the archive has the full terms."""
_TIMEOUT_SECONDS = 30


def fetch_movielens_1m() -> Path:
    """Return the path of the cached zip, downloading it first if it is missing or corrupt.

    The data set's terms of use go to standard error before any download.

    Raises:
        InputError: If the download fails, or its checksum is wrong.
    """
    import pooch

    path = Path(pooch.os_cache("evenrank")) / "ml-1m.zip"

    def download(url: str, destination: str, registry: None) -> None:
        """Pooch calls this only if the cache lacks the file, so the terms show only then."""
        print(f"{MOVIELENS_TERMS}\nDownloading {url} to {path}", file=sys.stderr)
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, destination, registry)

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(
            MOVIELENS_1M_URL, MOVIELENS_1M_CHECKSUM, path.name, path.parent, downloader=download
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"could not download MovieLens 1M: {error}\n"
            f"Fetch {MOVIELENS_1M_URL} yourself and name it with --data."
        ) from error
    return path
