"""Batches of copies, prefetches and discards."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from typing import TypeVar

from cuwire.bindings import driver
from cuwire.sim._driver import work
from cuwire.sim._driver.api.managed import Pages, hinted
from cuwire.sim._driver.api.pools import ON_DEVICE
from cuwire.sim._driver.calls import api
from cuwire.sim._driver.operations import Copying, Filling
from cuwire.sim._driver.pages import PAGE
from cuwire.sim._driver.places import devices
from cuwire.sim._driver.queues import Stream, stream_at
from cuwire.sim._driver.state import need
from cuwire.sim._driver.transfers import Copy, Fill, Region
from cuwire.sim._memory import POISON

Item = TypeVar("Item")
IN_STREAM_ORDER, DURING_CALL, ANY_ORDER = 1, 2, 3
OVERLAP_WITH_COMPUTE = 1


def _stream(handle: int) -> Stream:
    stream = stream_at(handle)
    need(not stream.is_legacy)
    stream.check_not_captured()
    return stream


def _spread(items: Sequence[Item], starts: list[int], count: int) -> list[Item]:
    """Each item applies from its start to the next one's."""
    need(starts and starts[0] == 0 and all(first < second for first, second in itertools.pairwise([*starts, count])))
    return [items[bisect.bisect(starts, index) - 1] for index in range(count)]


def _check_devices(locations: list[driver.CUmemLocation]) -> None:
    need(all(each.type != ON_DEVICE or 0 <= each.id < len(devices) for each in locations))


def _copy(target: int, source: int, size: int, attributes: driver.CUmemcpyAttributes) -> Copy:
    need(
        size and IN_STREAM_ORDER <= attributes.srcAccessOrder <= ANY_ORDER and attributes.flags <= OVERLAP_WITH_COMPUTE
    )
    _check_devices([attributes.srcLocHint, attributes.dstLocHint])
    copy = Copy(Region(target, (size, 1, 1)), Region(source, (size, 1, 1)))
    if copy.source.is_host and attributes.srcAccessOrder != IN_STREAM_ORDER:
        copy.staged = copy.source.view().copy()
    return copy


@api
def cuMemcpyBatchAsync(
    targets: list[int],
    sources: list[int],
    sizes: list[int],
    count: int,
    attributes: list[driver.CUmemcpyAttributes],
    starts: list[int],
    attribute_count: int,
    handle: int,
) -> None:
    """The copies are in no order among themselves, so they run backwards: that shows up one that counts on another."""
    need(stream_at(handle).capture is None, "STREAM_CAPTURE_UNSUPPORTED")  # unlike the others, it spoils nothing
    stream, spread = _stream(handle), _spread(attributes, starts, count)
    copies = list(map(_copy, targets, sources, sizes, spread))
    for copy, each in zip(reversed(copies), reversed(spread), strict=True):
        done = stream.submit(Copying(copy))
        if copy.target.is_pageable or (each.srcAccessOrder == DURING_CALL and copy.staged is None):
            work.wait(stream.context, [done])


@api
def cuMemcpyWithAttributesAsync(
    target: int, source: int, size: int, attributes: driver.CUmemcpyAttributes, handle: int
) -> None:
    cuMemcpyBatchAsync([target], [source], [size], 1, [attributes], [0], 1, handle)


@api
def cuMemPrefetchBatchAsync(
    addresses: list[int],
    sizes: list[int],
    count: int,
    locations: list[driver.CUmemLocation],
    starts: list[int],
    location_count: int,
    flags: int,
    handle: int,
) -> None:
    _stream(handle)
    need(flags == 0)
    _check_devices(locations)
    ranges, places = list(map(Pages, addresses, sizes)), list(map(hinted, _spread(locations, starts, count)))
    for pages, place in zip(ranges, places, strict=True):
        pages.set("LAST_PREFETCH_LOCATION", place)


@api
def cuMemDiscardBatchAsync(addresses: list[int], sizes: list[int], count: int, flags: int, handle: int) -> None:
    """What was discarded is undefined, so whole pages of it are overwritten."""
    stream = _stream(handle)
    need(count and flags == 0 and list(map(Pages, addresses, sizes)))
    for address, size in zip(addresses, sizes, strict=True):
        start, end = address + -address % PAGE, (address + size) // PAGE * PAGE
        if start < end:
            stream.submit(Filling(Fill(Region(start, (end - start, 1, 1)), bytes([POISON]))))


@api
def cuMemDiscardAndPrefetchBatchAsync(
    addresses: list[int],
    sizes: list[int],
    count: int,
    locations: list[driver.CUmemLocation],
    starts: list[int],
    location_count: int,
    flags: int,
    handle: int,
) -> None:
    cuMemPrefetchBatchAsync(addresses, sizes, count, locations, starts, location_count, flags, handle)
    cuMemDiscardBatchAsync(addresses, sizes, count, flags, handle)
