"""Before any work, refuses an output that cannot be written or would spoil another file."""

import os
from pathlib import Path

from evenrank.data.files import check_table_output, check_writable, is_stream
from evenrank.data.readers.movielens import is_movielens
from evenrank.data.readers.sources import companions
from evenrank.errors import InputError

# The parameters that name a table, a report and a model to write.
_OUTPUTS = ("output", "report", "save")


def check_outputs(paths: dict[str, Path]) -> None:
    """Raise InputError if an output cannot be written, or is an input or another output.

    `paths` has a command's files and folders, under the names of its parameters.
    """
    check_table_output(paths.get("output"))
    outputs = [paths[name] for name in _OUTPUTS if name in paths]
    folders = [paths["checkpoint"]] if "checkpoint" in paths else []
    if not outputs:
        return
    inputs = [path for name, path in paths.items() if name not in (*_OUTPUTS, "checkpoint")]
    read = [*inputs, *(companion for path in inputs for companion in companions(path))]
    for at, output in enumerate(outputs):
        check_writable(output)
        if is_stream(output):
            continue
        if any(_is_same(output, other) for other in (*read, *folders, *outputs[:at])):
            raise InputError(f"cannot write {output}: it is also an input or another output")
    for parts in (path for path in inputs if path.is_dir() and not is_movielens(path)):
        for output in (*outputs, *folders):
            if any(_is_same(parts, above) for above in Path(os.path.realpath(output)).parents):
                raise InputError(
                    f"cannot write {output}: every file in {parts} is read as part of an input"
                )


def _is_same(one: Path, other: Path) -> bool:
    """Through any symbolic or hard link, and whether or not the file exists yet."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)
