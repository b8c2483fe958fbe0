"""Opens gzip and zip input, and refuses an archive that would unpack past the size limit."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenrank import limits
from evenrank.errors import InputError

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)


def _check_size(size: int) -> None:
    advice = "Unpack it yourself, or convert it to Parquet."
    limits.check_limit("bytes or more in the archive", size, limits.MAX_UNPACKED_BYTES, advice)


def unpacked(content: bytes) -> bytes:
    """Decompress gzipped bytes. Any other content is returned unchanged."""
    if not content.startswith(GZIP):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            # The size that gzip records wraps at 4 GB. Seeking measures the real size, and
            # discards the data on the way.
            _check_size(stream.seek(limits.MAX_UNPACKED_BYTES + 1))
            stream.seek(0)
            return stream.read()
    except _DAMAGE as error:
        raise InputError(f"the gzip file is damaged: {error}") from None


@contextmanager
def open_zip(source: Path | io.BytesIO) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive after checking its unpacked size.

    Damage that shows up while the caller reads a member also becomes an InputError.
    """
    try:
        with zipfile.ZipFile(source) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
            yield archive
    except InputError:
        raise
    except (*_DAMAGE, ValueError, OSError) as error:
        raise InputError(f"the zip file is damaged: {error}") from None
