"""Turns a file's bytes into text."""

import charset_normalizer

from evenrank.errors import InputError, option


def decode(content: bytes, encoding: str | None = None) -> str:
    """The text, without a BOM. With no `encoding`, it may be in UTF-8, UTF-16 or Windows-1252."""
    if encoding is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InputError(f"cannot be read as {encoding}: {error}") from None
    # With an empty sample, only a BOM and validity count. A table is no prose: by the look of its
    # text, valid UTF-8 with a sign such as − passes for Windows-1252.
    reading = charset_normalizer.from_bytes(
        content,
        steps=1,
        chunk_size=0,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if reading is None or "\0" in str(reading):
        raise InputError(
            "this is not a table in UTF-8, UTF-16 or Windows-1252 text, Parquet or xlsx; "
            f"name another encoding with {option('encoding')}"
        )
    return str(reading)
