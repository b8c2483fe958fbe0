"""A setting that can never work stops the start, and a failover is only an outage."""

import re
import shutil
import socket
import subprocess
import time
from contextlib import closing
from importlib.resources import files

import pytest
from server.clients import PATIENCE
from server.redis_server import PASSWORD, RedisServer
from server.test_stores import NOTHING, held, replica, send

from evenrank.errors import InputError
from evenrank.server.stores.in_redis import RedisStore
from evenrank.server.stores.protocol import StoreDownError


def refusal_of(url):
    with pytest.raises(InputError) as refusal, closing(RedisStore(url, "target", NOTHING)) as store:
        store.exchange()
    assert PASSWORD not in str(refusal.value)
    return str(refusal.value)


def test_each_missing_permission_is_named(redis_server):
    def allow(*rules):
        redis_server.command("ACL", "SETUSER", "ranker", "reset", "on", f">{PASSWORD}", *rules)

    url = redis_server.url.replace("//:", "//ranker:").replace("/0", "/1")
    source = files("evenrank.server.stores").joinpath("exchange.lua").read_text()
    commands = {"EVALSHA", "SCRIPT", "SELECT", "DEL", *re.findall(r'call\("(\w+)"', source)}
    for command in sorted(commands):
        redis_server.command("SCRIPT", "FLUSH")
        allow("~evenrank:*", "+@all", f"-{command}")
        assert f"run {command}" in refusal_of(url)
    allow("~other:*", "+@all")
    assert "the keys evenrank:*" in refusal_of(url)
    assert redis_server.command("INFO", "keyspace") == {}

    allow("~evenrank:*", *(f"+{command}" for command in commands))
    with closing(RedisStore(url, "target", NOTHING)) as store:
        assert send(store, a=1).amounts == {"a": 1}


@pytest.mark.parametrize(
    ("flags", "database", "cause"),
    [
        (["--rename-command", "EVALSHA", ""], 0, "scripting turned off"),
        (["--rename-command", "SCRIPT", ""], 0, "scripting turned off"),
        (["--rename-command", "TIME", ""], 0, "run TIME"),
        (["--cluster-enabled", "yes"], 0, "cluster mode"),
        (["--cluster-enabled", "yes"], 1, "cluster mode"),
        ([], 16, "no database of that number"),
    ],
)
def test_a_server_that_cannot_serve_is_refused(redis_server, flags, database, cause):
    if "--cluster-enabled" in flags:  # Its usual second port, 10,000 higher, may not exist.
        with socket.create_server(("127.0.0.1", 0)) as spare:
            flags = [*flags, "--cluster-port", str(spare.getsockname()[1])]
    redis_server.restart(*flags)
    assert cause in refusal_of(redis_server.url.replace("/0", f"/{database}"))


def test_a_key_of_another_type_is_refused_before_any_write(redis_server):
    with closing(replica(redis_server)) as store:
        send(store, a=1)
        keys = redis_server.command("KEYS", "*")
    for key in [*keys, b"evenrank:answers", b"evenrank:authors", b"evenrank:staged"]:
        redis_server.command("FLUSHALL")
        redis_server.command("SET", key, "theirs")
        assert "another program's data" in refusal_of(redis_server.url)
        assert redis_server.command("KEYS", "*") == [key]


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on the PATH")
def test_faults_of_tls_are_named(redis_server, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    secure = redis_server.url.replace("redis:", "rediss:")
    assert "does not speak TLS" in refusal_of(
        f"{secure}?socket_timeout=0.3&socket_connect_timeout=0.3"
    )

    redis_server.restart(
        *("--port", "0", "--tls-port", str(redis_server.port), "--tls-key-file", key),
        *("--tls-cert-file", certificate, "--tls-ca-cert-file", certificate),
    )
    trusting = f"{secure}?ssl_ca_certs={certificate}"
    assert "speaks TLS" in refusal_of(redis_server.url)
    assert "not trusted: self" in refusal_of(secure)
    assert "cannot be read" in refusal_of(f"{trusting}.missing")
    assert "cannot be read" in refusal_of(f"{secure}?ssl_ca_certs={key}")
    assert "client's certificate" in refusal_of(trusting)
    url = f"{trusting}&ssl_certfile={certificate}&ssl_keyfile={key}"
    with closing(RedisStore(url, "target", NOTHING)) as store:
        assert send(store, a=1).amounts == {"a": 1}


@pytest.mark.parametrize("serves_stale_data", ["yes", "no"])
def test_a_replica_follows_the_address_to_the_new_primary(
    redis_server, tmp_path, monkeypatch, serves_stale_data
):
    def resolve(host, port, *arguments):
        return look_up("127.0.0.1", primary.port if host == "store" else port, *arguments)

    primary, look_up = redis_server, socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    (tmp_path / "standby").mkdir()
    primary.command("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    with closing(standby := RedisServer(tmp_path / "standby")):
        standby.start("--replicaof", "127.0.0.1", str(primary.port), "--masterauth", PASSWORD)
        store = RedisStore(f"redis://:{PASSWORD}@store", "target", NOTHING)
        send(store, a=1)
        deadline = time.monotonic() + PATIENCE
        while standby.command("INFO", "replication")["master_link_status"] != "up":
            assert time.monotonic() < deadline
            time.sleep(0.02)
        standby.command("REPLICAOF", "NO", "ONE")
        send(store, a=1)  # The new primary never gets this.
        primary.command("CONFIG", "SET", "replica-serve-stale-data", serves_stale_data)
        primary.command("REPLICAOF", "127.0.0.1", standby.port)
        primary = standby
        with pytest.raises(StoreDownError, match=r"it is a .*replica"):
            send(store, a=1)
        assert store.exchange().amounts == held(standby) == {"a": 3}
