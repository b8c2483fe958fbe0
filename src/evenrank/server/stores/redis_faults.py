"""The causes of Redis's errors, in evenrank's own words, since the client's can hold a password."""

import re
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import redis

_CLUSTER = "is in cluster mode, which is not supported. Use one server, with any replicas"
# By the server's words, since each version of the client has classes for other errors.
_LASTING = {
    r"no permissions to run the '(?P<command>evalsha|script\|load|script|select)'": (
        "does not let this user run {command}. Allow that in its ACL"
    ),
    r"no permissions to access|can't access at least one of the keys": (
        "does not let this user read and write the keys evenrank:*. Allow that in its ACL"
    ),
    r"no permissions|can't run this command": "denies this user a command. Allow it in its ACL",
    r"unknown command .(evalsha|script)": "has scripting turned off, which evenrank needs",
    r"cluster mode|hash to the same slot|hash slot not served|the cluster is down": _CLUSTER,
    r"db index|invalid database": "has no database of that number",
    r"wrongtype": "holds another program's data under a key evenrank:*. Use another database",
    r"without any password configured|no password is set": "has no password, but one was given",
    r"protected mode": "is in protected mode, and needs a password to be set",
}
_PASSING = {
    r"read only replica": "it is a read-only replica",
    r"loading the dataset": "it is loading its data",
    r"link with master is down": "it is a replica that has lost its primary",
    r"maxmemory": "it is out of memory",
    r"misconf": "it cannot save to its disk",
    r"noreplicas": "it has too few replicas to accept a write",
    r"^busy ": "it is busy with a script",
    r"max number of clients": "it has too many clients",
}


def lasting_fault(error: Exception) -> str | None:
    """What is wrong with a setting, to follow the store's name. None if a later try may work."""
    for pattern, fault in _LASTING.items():
        if found := re.search(pattern, str(error), re.IGNORECASE):
            return fault.format_map({key: word.upper() for key, word in found.groupdict().items()})
    if isinstance(error, redis.AuthenticationError):
        return "refused the user name or the password"
    if isinstance(error, redis.exceptions.AskError):  # MOVED is one too.
        return _CLUSTER
    if isinstance(error, redis.InvalidResponse):
        return "does not answer as Redis does. Check the port"
    return _certificate_fault(error.__context__ or error)


def passing_fault(error: Exception) -> str:
    """Why the store is down for now."""
    faults = (fault for words, fault in _PASSING.items() if re.search(words, str(error).lower()))
    return next(faults, type(error).__name__)


def tls_mismatch(address: Mapping[str, Any], has_tls: bool) -> str | None:
    """Whether a server that has never answered does so to a PING of the other kind.

    A mismatch itself looks like an outage: a timeout, or a closed connection. The PING carries no
    password, so the server's certificate need not be checked.
    """
    place, timeout = (address["host"], address.get("port", 6379)), address["socket_connect_timeout"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        suppress(OSError),
        socket.create_connection(place, timeout) as plain,
        context.wrap_socket(plain) as secured,
    ):
        if not has_tls:
            return "speaks TLS. Write rediss:// for redis://"
        try:
            secured.recv(1)  # Under TLS 1.3, the refusal of a client follows the handshake.
        except OSError as error:
            return None if address.get("ssl_certfile") else _certificate_fault(error)
    if has_tls:
        with suppress(OSError), socket.create_connection(place, timeout) as plain:
            plain.sendall(b"PING\r\n")
            if plain.recv(1) in (b"+", b"-"):
                return "does not speak TLS. Write redis:// for rediss://"
    return None


def _certificate_fault(cause: BaseException) -> str | None:
    """What is wrong with a certificate, if that is what the socket's error says."""
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"has a certificate that is not trusted: {cause.verify_message.rstrip('.')}. "
            "To name its authority, add ?ssl_ca_certs=FILE to the address"
        )
    if isinstance(cause, ssl.SSLError) and re.search("ALERT.*(CERTIFICATE|_CA)", str(cause)):
        return "needs a client's certificate that it trusts. Give ssl_certfile and ssl_keyfile"
    is_unreadable = isinstance(cause, ssl.SSLError) and re.search("PEM|X509", str(cause))
    if is_unreadable or isinstance(cause, FileNotFoundError | IsADirectoryError):
        return "is given a file of certificates or a key that cannot be read"
    return None
