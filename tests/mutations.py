"""Seeded damage to a file's bytes."""

import random

_TOKENS = [b",", b";", b'"', b"\n", b"\r", b"\0", b"::", b"\xff", b"-", b"9" * 25, b"nan", b" "]


def mutate(content, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        damaged = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(damaged) + 1)
            match rng.randrange(5):
                case 0:
                    del damaged[at:]
                case 1:
                    del damaged[at : at + rng.randint(1, 8)]
                case 2:
                    damaged[at:at] = rng.choice(_TOKENS)
                case _:
                    damaged[at : at + 1] = rng.randbytes(1)
        yield bytes(damaged)
