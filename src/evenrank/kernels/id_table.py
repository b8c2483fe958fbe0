"""A hash table of ids, with open addressing and linear probing.

Ids come *packed*: their bytes one after another, each ended by a 0. The table keeps them so in
`store`, where id i begins at `starts[i]`. Each of the `slots`, whose number is a power of two, has
a code or −1. Ids are compared byte by byte, so no result depends on the hash.
"""

import numpy as np

from evenrank.runtime.jit import kernel

# The hash is a polynomial modulo the prime 2³¹ − 1, at a random base. So no set of ids is slow.
_BITS, _PRIME, HIGHEST_BASE = 31, 2**31 - 1, 2**30
_BATCH = 128


# It keeps the GIL, so that a table may be read while another thread adds to it.
@kernel(nogil=False)
def code_ids(
    packed: bytes,
    store: np.ndarray,
    starts: np.ndarray,
    slots: np.ndarray,
    base: int,
    count: int,
    adds: bool,
    codes: np.ndarray,
) -> int:
    """Write the code of each packed id to `codes`, or −1 for an empty or an unknown one.

    With `adds`, an unknown id gets the next code from `count` on, and the arrays must have room.

    Returns:
        How many ids were unknown or empty, or with `adds` the number of ids in the table. It is −1
        if `packed` has more ids than `codes`.
    """
    scratch = np.empty((3, _BATCH + 1), np.int64)
    firsts, places, heads = scratch[0], scratch[1], scratch[2]
    end, last_slot, missing = 0, len(slots) - 1, 0
    for batch in range(0, len(codes), _BATCH):
        size, firsts[0] = min(_BATCH, len(codes) - batch), end
        for row in range(size):
            hashed, byte = 0, 1
            while byte:
                byte, end = packed[end], end + 1
                hashed = (hashed + byte) * base
                hashed = (hashed & _PRIME) + (hashed >> _BITS)
            places[row], firsts[row + 1] = hashed & last_slot, end
        # Loops without a branch let the processor wait for many cache misses at once.
        for row in range(size):
            heads[row] = max(slots[places[row]], 0)
        for row in range(size):
            heads[row] = starts[heads[row]]
        for row in range(size):
            heads[row] = store[heads[row]]
        for row in range(size):
            first, length, place = firsts[row], firsts[row + 1] - firsts[row], places[row]
            while slots[place] >= 0:
                start, same = starts[slots[place]], 0
                while same < length and packed[first + same] == store[start + same]:
                    same += 1
                if same == length:
                    break
                place = (place + 1) & last_slot
            if adds and slots[place] < 0 and length > 1:
                for at in range(length):
                    store[starts[count] + at] = packed[first + at]
                slots[place], starts[count + 1], count = count, starts[count] + length, count + 1
            codes[batch + row] = slots[place]
            missing += slots[place] < 0
    if end < len(packed):
        return -1
    return count if adds else missing
