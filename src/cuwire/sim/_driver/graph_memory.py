"""How much memory graphs have on each device."""

from __future__ import annotations

from collections import defaultdict

from cuwire.sim._driver.blocks import Block
from cuwire.sim._driver.places import Device

CHUNK = 32 << 20


class Usage:
    """As on a GPU, memory comes in chunks, and counts as used from its first launch until a trim finds it free."""

    def __init__(self) -> None:
        self.blocks: set[Block] = set()
        self.size = 0  # of them all
        self.high = {"USED": 0, "RESERVED": 0}

    @property
    def current(self) -> int:
        return -(-self.size // CHUNK) * CHUNK

    def add(self, block: Block) -> None:
        self.size += block.size * (block not in self.blocks)
        self.blocks.add(block)
        self.high = {name: max(high, self.current) for name, high in self.high.items()}

    def trim(self) -> None:
        self.blocks = {block for block in self.blocks if block.is_claimed or block.is_mapped}
        self.size = sum(block.size for block in self.blocks)


usage: defaultdict[Device, Usage] = defaultdict(Usage)
