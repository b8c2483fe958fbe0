"""Opens gzip and zip input, and refuses an archive that would unpack past the size limit."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenrank import limits
from evenrank.data.readers.allowance import check_text_size
from evenrank.errors import InputError

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
_ADVICE = "Unpack it yourself, or save it without compression."
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_DAMAGE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)


def _most_unpacked(file_size: int) -> int:
    in_proportion = limits.FREE_UNPACKED_BYTES + limits.MAX_UNPACKED_RATIO * file_size
    return min(in_proportion, limits.MAX_UNPACKED_BYTES)


def _check_size(size: int, file_size: int) -> None:
    what = f"bytes or more in an archive of {file_size:,}"
    limits.check_limit(what, size, _most_unpacked(file_size), _ADVICE)


def unpacked(content: bytes) -> bytes:
    """Decompress gzipped bytes. Any other content is returned unchanged."""
    if not content.startswith(GZIP):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            # The size that gzip records wraps at 4 GB. Seeking measures the real size, and
            # discards the data on the way.
            _check_size(stream.seek(_most_unpacked(len(content)) + 1), len(content))
            stream.seek(0)
            inner = stream.read()
    except _DAMAGE as error:
        raise InputError(f"the gzip file is damaged: {error}") from None
    if inner.startswith(ZIP):  # One archive inside another gains no room.
        with open_zip(io.BytesIO(inner)) as archive:
            _check_size(_unpacked_size(archive), len(content))
    else:
        check_text_size(inner, len(content), _ADVICE)
    return inner


@contextmanager
def open_zip(source: Path | io.BytesIO) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive after checking its unpacked size.

    Damage that shows up while the caller reads a member also becomes an InputError.
    """
    try:
        with zipfile.ZipFile(source) as archive:
            file_size = source.stat().st_size if isinstance(source, Path) else source.seek(0, 2)
            _check_size(_unpacked_size(archive), file_size)
            # zipfile inflates the others in one go, whatever size they state.
            if any(member.compress_type not in _METHODS for member in archive.infolist()):
                raise InputError("this zip is not compressed with Deflate; unpack it first")
            yield archive
    except InputError:
        raise
    except (*_DAMAGE, ValueError, OSError) as error:
        raise InputError(f"the zip file is damaged: {error}") from None


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.infolist())


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes. Unlike `ZipFile.read`, it inflates no more than the checked size."""
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size + 1)


def read_text_member(path: Path, name: str) -> bytes:
    """The bytes of a zip's member that is a table in text."""
    with open_zip(path) as archive:
        content = read_member(archive, name)
    check_text_size(content, path.stat().st_size, _ADVICE)
    return content
