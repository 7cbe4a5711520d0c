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
        self.high = {"USED": 0, "RESERVED": 0}

    @property
    def current(self) -> int:
        return -(-sum(block.size for block in self.blocks) // CHUNK) * CHUNK

    def add(self, block: Block) -> None:
        self.blocks.add(block)
        self.high = {name: max(high, self.current) for name, high in self.high.items()}

    def trim(self) -> None:
        self.blocks = {block for block in self.blocks if block.is_claimed or block.is_mapped}


usage: defaultdict[Device, Usage] = defaultdict(Usage)
