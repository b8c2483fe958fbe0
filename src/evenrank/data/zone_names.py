"""The names of time zones that users may give. Imports nothing heavy, as `roles.py` needs it."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from evenrank.errors import InputError, option

_OFFSET = re.compile(r"(?P<sign>[+-])(?P<hours>0\d|1[0-4]):?(?P<minutes>[0-5]\d)")


def checked_zone(name: str) -> str:
    """An IANA zone's name in its own letter case, or an offset such as `+05:30` as it is."""
    if name.upper() in ("UTC", "Z"):
        return "UTC"
    if _OFFSET.fullmatch(name):
        return name
    zones, key = _zones_by_key(), name.casefold().replace(" ", "_")
    if key in zones:
        return zones[key]
    cities = {zone_key.rpartition("/")[2]: zone for zone_key, zone in zones.items()}
    # Zones that are abbreviations or offsets are no help: EST is not what PST means.
    near = [cities[city] for city in get_close_matches(key.rpartition("/")[2], cities, 1, 0.8)]
    advice = f"; did you mean {near[0]!r}?" if near and key[3:].strip("0123456789+-t") else ""
    raise InputError(
        f"{option('timezone')} takes a zone such as America/New_York, UTC or +05:30, "
        f"not {name!r}{advice}"
    )


def zone_rules(name: str) -> tzinfo:
    """The rules of a zone, by a name that `checked_zone` gave."""
    if name == "UTC":
        return UTC
    if found := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"]))
        return timezone(-offset if found["sign"] == "-" else offset)
    return ZoneInfo(name)


def offset_name(seconds: float) -> str:
    """An offset from UTC as `+05:30`."""
    hours, minutes = divmod(abs(int(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


@cache
def _zones_by_key() -> dict[str, str]:
    # "localtime" is whichever zone the machine is set to.
    return {name.casefold(): name for name in sorted(available_timezones() - {"localtime"})}
