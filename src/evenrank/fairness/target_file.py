"""The shape of a target file: keywords at the top, and the columns in a table `[columns]`."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import tomli_w

from evenrank.data.files import PathLike, atomic_path
from evenrank.data.readers.text import decode
from evenrank.data.roles import ROLE_BY_NAME, ROLES, Roles
from evenrank.errors import InputError, about_file, listing
from evenrank.keywords import KEYWORDS, NO_LIMIT
from evenrank.limits import MAX_TARGET_BYTES, check_limit
from evenrank.storage.file import is_model_file, read_target

_COLUMNS = "columns"
# The role `capacity` is stated by the keyword of that name, which may also be a number.
_COLUMN_KEYS = [role.name for role in ROLES if role.names_column and role.name not in KEYWORDS]
_TOP_KEYS = ["k", *KEYWORDS, *(role.name for role in ROLES if not role.names_column), _COLUMNS]
# Keys that are also the usual names of columns.
_ALSO_COLUMNS = "capacity", "propensity", "favorable"


def flattened(document: Mapping[str, object], takes_roles: bool = False) -> dict[str, object]:
    """One mapping of keywords and roles, from a document whose keys are checked.

    A key may be in any case, and have hyphens as its flag does. With `takes_roles`, a role may
    also stand at the top.
    """
    top_keys = _TOP_KEYS + _COLUMN_KEYS if takes_roles else _TOP_KEYS
    flat = _checked(document, top_keys, _COLUMN_KEYS, "names a column, so it belongs under")
    if flat.get("max_changed", 0) is None:  # Elsewhere None is unstated, and TOML has no None.
        flat["max_changed"] = NO_LIMIT
    if (columns := flat.pop(_COLUMNS, None)) is None:
        return flat
    if not isinstance(columns, Mapping):
        raise InputError(f"{_COLUMNS} takes a column for each role, such as provider = 'seller'")
    return flat | _checked(columns, _COLUMN_KEYS, _TOP_KEYS, "is no role, and belongs above")


def _checked(
    table: Mapping[str, object], valid: list[str], elsewhere: list[str], advice: str
) -> dict[str, object]:
    """One table of a document, under its keys' proper names. `advice` is for a key `elsewhere`."""
    checked: dict[str, object] = {}
    for key, value in table.items():
        name = _key_name(key)
        if name in checked:
            raise InputError(f"{name} is given twice")
        if name not in valid:
            if name in elsewhere:
                raise InputError(f"{name} {advice} [{_COLUMNS}]")
            nearest = get_close_matches(name, valid + elsewhere, 1)
            hint = (
                f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listing(valid, 30)}"
            )
            raise InputError(f"a target has no key {key!r}; {hint}")
        # Python would take true for the number 1.
        if isinstance(value, bool | np.bool_) and not _may_be_boolean(name):
            raise InputError(f"{name} cannot be {str(value).lower()}")
        checked[name] = value
    return checked


def _may_be_boolean(name: str) -> bool:
    is_switch = name in KEYWORDS and KEYWORDS[name].form == "switch"
    takes_cells = name in ("reference", "unknown", "favorable")
    return is_switch or takes_cells or name == "lower_is_better"


def nested(keywords: Mapping[str, object], roles: Roles) -> dict[str, object]:
    """The document of a target's keywords and roles. A list of one column is that column."""
    document, columns = dict(keywords), {}
    for name, value in roles.stated().items():
        if not ROLE_BY_NAME[name].names_column:
            document[name] = value
        elif name in _COLUMN_KEYS:
            columns[name] = value[0] if isinstance(value, list) and len(value) == 1 else value
    return document | {_COLUMNS: columns} if columns else document


def read_document(path: PathLike) -> Mapping[str, object]:
    """The document in a TOML file, or the one that a saved model holds."""
    if is_model_file(path):
        if (document := read_target(path)) is None:
            raise InputError(f"{path} holds a model that was fitted to no target")
        return document
    with about_file(path):
        with Path(path).open("rb") as file:
            content = file.read(MAX_TARGET_BYTES + 1)
        check_limit("bytes", len(content), MAX_TARGET_BYTES, "Is it a target file?")
        try:
            document = tomllib.loads(decode(content))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"it is neither a saved model nor valid TOML: {error}") from None
        _refuse_keys_below_derive(document)
        return document


def _refuse_keys_below_derive(document: Mapping[str, object]) -> None:
    """Refuse a key that was added at the end of a file, where TOML makes it a derived column."""
    for table, entries in document.items():
        if _key_name(table) == "derive" and isinstance(entries, Mapping):
            for key in entries:
                if _key_name(key) in _TOP_KEYS and _key_name(key) not in _ALSO_COLUMNS:
                    raise InputError(
                        f"{key} is a key of the target, and belongs above [derive] and "
                        f"[{_COLUMNS}]. If it is a column to derive, give it another name"
                    )


def _key_name(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def write_document(path: PathLike, document: Mapping[str, object]) -> None:
    """Write a document as TOML, in place of any file that is there only once it is complete."""
    with atomic_path(path, private=False) as scratch:
        scratch.write_bytes(tomli_w.dumps(document).encode())
