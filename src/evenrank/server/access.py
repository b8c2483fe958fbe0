"""Access control: whether a server needs a token, and which Host headers it accepts."""

import ipaddress
import os
import re
from typing import NamedTuple

from evenrank.errors import InputError

TOKEN_VARIABLE = "EVENRANK_TOKEN"


class Access(NamedTuple):
    """How a server is exposed.

    Attributes:
        address: The address to bind.
        token: The bearer token that clients must send, or None.
        hosts: The only Host headers that are answered, or None for any.
    """

    address: str
    token: str | None
    hosts: list[str] | None


def access_for(host: str, *, no_token: bool) -> Access:
    """The access rules for listening on `host`, with the token from the environment.

    An address that other machines may reach is refused unless there is a token, or `no_token`.
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"{TOKEN_VARIABLE} must be ASCII without spaces, to fit in a header")
    address = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    if token is not None:
        return Access(address, token, None)
    if _is_loopback(address):
        # Against DNS rebinding: a web page that points its name at this machine sends that name.
        host_name = f"[{address}]" if ":" in address else address
        return Access(address, None, ["localhost", "127.0.0.1", "[::1]", host_name])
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
