"""Who may reach a server on a given address."""

import ipaddress
import os
import re
from typing import NamedTuple

from evenrank.errors import InputError

TOKEN_VARIABLE = "EVENRANK_TOKEN"


class Access(NamedTuple):
    """The address to bind, the token to demand, and the only host names to answer to."""

    address: str
    token: str | None
    hosts: list[str] | None


def access_for(host: str, *, no_token: bool) -> Access:
    """Refuse an address that other machines can reach, unless it has a token or was meant to."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{TOKEN_VARIABLE} must be ASCII without spaces, to fit in a header")
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    if token is not None:
        return Access(address, token, None)
    if _is_loopback(address):
        # A web page can point its own name at this machine; its requests then carry that name.
        own = f"[{address}]" if ":" in address else address
        return Access(address, None, ["localhost", "127.0.0.1", "[::1]", own])
    if not no_token:
        raise InputError(
            f"other machines may be able to reach {host!r}. Set {TOKEN_VARIABLE} to a secret that "
            "clients must send as a bearer token, or pass --no-token to serve everyone"
        )
    return Access(address, None, None)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:  # A name could resolve to anything.
        return False
