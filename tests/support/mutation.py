"""Seeded damage to a sample. CUWIRE_TEST_FUZZ=100 makes a hundred times as many."""

import os
import random
import re
from collections import Counter

EDGES = [0, 1, 0x7F, 0xFF, 0xFFFF, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def _changed(sample, count, change):
    chance = random.Random(len(sample))
    for _ in range(count * int(os.environ.get("CUWIRE_TEST_FUZZ", "1"))):
        parts = sample.copy()
        for _ in range(chance.choice([1, 1, 2, 4])):
            change(parts, chance.randrange(len(parts) or 1), chance)
        yield parts[: chance.randrange(len(parts) + 1)] if chance.random() < 0.05 else parts


def of_text(sample, words, count, piece=r"\s+|\w+|."):
    """Pieces are dropped, repeated, or replaced by other pieces or by `words`."""
    pieces = re.findall(piece, sample, re.DOTALL)

    def change(parts, at, chance):
        new = [[], [chance.choice(words)], [chance.choice(pieces)], parts[at : at + chance.randint(1, 9)] * 2]
        parts[at : at + chance.choice([0, 1, 1, 1, 3])] = chance.choice(new)

    return map("".join, _changed(pieces, count, change))


def of_bytes(sample, count, places=None):
    """Fields of any width get edge values or random ones. `places` are the offsets that matter."""

    def change(data, at, chance):
        width = chance.choice([1, 2, 4, 8])
        at = (chance.choice(places) if places else at) // width * width
        value = chance.choice([*EDGES, len(data), chance.randrange(len(data)), chance.getrandbits(64)])
        data[at : at + width] = value.to_bytes(8, "little")[:width]

    return (bytes(data) for data in _changed(bytearray(sample), count, change) if data != sample)


def outcomes(read, inputs, refusal=()):
    """How many were "read" and "refused". None is a refusal too, and any other exception fails the test."""
    counts = Counter()
    for each in inputs:
        try:
            counts["refused" if read(each) is None else "read"] += 1
        except refusal:
            counts["refused"] += 1
        except Exception as error:
            error.add_note(f"The input: {each!r:.8000}")
            raise
    return counts
