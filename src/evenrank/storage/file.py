"""The container of a model file: arrays in safetensors, with one JSON record as its metadata.

The record holds the format's version, the kind of model, the model's fields and a checksum. A file
holds only data, so opening one runs no code. `read_model` migrates older files, so its callers see
only the current format.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from evenrank import __version__
from evenrank.data.files import PathLike, atomic_path
from evenrank.errors import InputError, ModelFileError
from evenrank.storage.migrations import FORMAT_VERSION, KINDS, Arrays, Fields, migrate

_METADATA_KEY = "evenrank"
_SNIFFED_BYTES = 64


class ModelFile(NamedTuple):
    """The content of a model file, in the current format.

    Its checksum has been verified, but its fields and arrays have not been validated.
    """

    kind: str
    fields: Fields
    arrays: Arrays


def save_model(
    path: PathLike,
    kind: str,
    fields: Mapping[str, object],
    arrays: Mapping[str, np.ndarray],
    *,
    private: bool = True,
) -> None:
    """Write a file of the current format, by `atomic_path` and as `private` as that takes it."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # The checksum is of the fields as a reader will see them, so they pass through JSON first.
    # NumPy's scalars and arrays become plain numbers and lists.
    plain_fields = json.loads(json.dumps(fields, default=lambda value: value.tolist()))
    record = {
        "format": FORMAT_VERSION,
        "written_by": __version__,
        "kind": kind,
        "fields": plain_fields,
        "sha256": _checksum(plain_fields, tensors),
    }
    with atomic_path(path, private=private) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, {_METADATA_KEY: json.dumps(record)}))


def read_model(path: PathLike) -> ModelFile:
    """Read a model file of any format up to the current one.

    Raises:
        ModelFileError: The file is empty, foreign, damaged or from a newer release.
    """
    version, stored = _read_container(path)
    if stored.kind not in KINDS:
        raise ModelFileError(f"{path} holds a {stored.kind!r}, which needs a newer evenrank")
    try:
        return ModelFile(stored.kind, *migrate(version, stored.kind, stored.fields, stored.arrays))
    except InputError as error:
        raise damaged(path, error) from None


def read_target(path: PathLike) -> Fields | None:
    """A saved model's target in the shape of `Target.to_keywords`, or None if it has none."""
    target = read_model(path).fields.get("target", "missing")
    if target is not None and not isinstance(target, dict):
        raise damaged(path, "its field 'target' is missing or of the wrong type")
    return target


def is_model_file(path: PathLike) -> bool:
    """Whether a file starts as safetensors does, as no text file can.

    The file may still be damaged or another program's, which `read_model` then says. A pipe is not
    read, and is no model file.
    """
    if not Path(path).is_file():
        return False
    start = _first_bytes(path)
    # The JSON header follows its length in 8 bytes, of which the highest is always 0.
    return start[7:9] == b"\0{"


def damaged(path: PathLike, cause: str | InputError) -> ModelFileError:
    """The error for a file whose content cannot be used."""
    return ModelFileError(f"{path} is damaged: {cause}")


def _read_container(path: PathLike) -> tuple[int, ModelFile]:
    """The file's format version, and its content as it was written."""
    start = _first_bytes(path)
    if _METADATA_KEY.encode() not in start and start[8:9] != b"{":
        raise ModelFileError(f"{path} is {'not an evenrank model file' if start else 'empty'}")
    try:
        with safetensors.safe_open(path, "np") as opened:
            text = (opened.metadata() or {}).get(_METADATA_KEY)
            if text is None:
                raise ModelFileError(f"{path} is not an evenrank model file")
            record = json.loads(text)
            version = record["format"]
            if version > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} is from a newer evenrank: it has format {version}, and this "
                    f"release reads up to format {FORMAT_VERSION}. Upgrade evenrank"
                )
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        stored = ModelFile(str(record["kind"]), dict(record["fields"]), arrays)
        is_intact = record["sha256"] == _checksum(stored.fields, arrays)
    except ModelFileError:
        raise
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise ModelFileError(f"{path} is truncated or damaged: {error}") from None
    if not is_intact:
        raise damaged(path, "its checksum does not match")
    return version, stored


def _first_bytes(path: PathLike) -> bytes:
    with Path(path).open("rb") as stream:
        return stream.read(_SNIFFED_BYTES)


def _checksum(fields: Mapping[str, object], arrays: Mapping[str, np.ndarray]) -> str:
    """The SHA-256 of the fields and of each array's name, type, shape and bytes."""
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
