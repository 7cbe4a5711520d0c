"""Hypothesis, seeded, and its strategies for damaged input. CUWIRE_TEST_FUZZ=100 tries a hundred times as many."""

import os
import re
from collections import Counter

from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

EDGES = [0, 1, 0x7F, 0xFF, 0xFFFF, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


def quickly(examples):
    return settings(
        max_examples=examples * int(os.environ.get("CUWIRE_TEST_FUZZ", "1")),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def outcomes(classify, inputs, examples):
    """Counts what `classify` returns, so that a test can see that the inputs reach each case."""
    counts = Counter()

    @quickly(examples)
    @given(inputs)
    def attempt(each):
        counts[classify(each)] += 1

    attempt()
    return counts


def verdicts(read, inputs, examples, refusal=()):
    """How many were "read" and "refused". None is a refusal too, and any other exception fails the test."""

    def classify(each):
        try:
            return "refused" if read(each) is None else "read"
        except refusal:
            return "refused"

    return outcomes(classify, inputs, examples)


def damaged_text(sample, words, piece=r"\s+|\w+|."):
    """Pieces are dropped, repeated, or replaced by other pieces or by `words`."""
    pieces = re.findall(piece, sample, re.DOTALL)

    @st.composite
    def edit(draw):
        at = draw(st.sampled_from(range(len(pieces))))
        match draw(st.sampled_from(["drop", "word", "piece", "repeat"])):
            case "drop":
                new = []
            case "word":
                new = [draw(st.sampled_from(words))]
            case "piece":
                new = [draw(st.sampled_from(pieces))]
            case "repeat":
                new = pieces[at : at + draw(st.integers(1, 9))] * 2
        return at, at + draw(st.sampled_from([1, 1, 1, 0, 3])), new

    return _edited(pieces, edit(), "".join)


def damaged_bytes(sample, places=None):
    """Fields of any width get edge values or random ones. `places` are the offsets that matter."""
    values = st.sampled_from([*EDGES, len(sample)]) | st.integers(0, len(sample)) | st.integers(0, 2**64 - 1)

    def edit(place, width, value):
        at = place // width * width
        return at, at + width, value.to_bytes(8, "little")[:width]

    edits = st.builds(edit, st.sampled_from(places or range(len(sample))), st.sampled_from([1, 2, 4, 8]), values)
    return _edited(bytearray(sample), edits, bytes).filter(lambda data: data != sample)


def _edited(sample, edit, join):
    """Up to four edits, each a (start, stop, replacement), and one time in twenty a cut. A failure lists them."""
    cut = st.sampled_from(range(len(sample))).map(lambda at: [(at, None, [])])
    # Half have a single edit, which is the likeliest to get past a parser's first checks.
    edits = st.lists(edit, min_size=1, max_size=4) | st.lists(edit, min_size=1, max_size=1)

    @st.composite
    def edited(draw):
        chosen = draw(edits) + (draw(cut) if draw(st.sampled_from([False] * 19 + [True])) else [])
        parts = sample.copy()
        # From the end backwards, so that the others keep their places when Hypothesis takes one away.
        for start, stop, new in sorted(chosen, key=lambda each: -each[0]):
            before = join(parts[max(start - 8, 0) : start])
            note(f"After {before!r}, {join(parts[start:stop])!r:.60} became {join(new)!r:.60}")
            parts[start:stop] = new
        return join(parts)

    return edited()
