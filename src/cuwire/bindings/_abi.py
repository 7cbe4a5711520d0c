"""Assigns each C argument its place among the words that the engine passes (see _engine/abi.h)."""

import os

from cuwire._engine.params import FIRST_FLOAT_WORD


class Placement:
    """Follows the System V x86-64 or the AArch64 calling convention, for structs that hold no floats."""

    def __init__(self, machine: str = os.uname().machine, returns_struct: bool = False) -> None:
        self.is_arm = machine == "aarch64"
        self.registers = 8 if self.is_arm else 6 - returns_struct  # x86-64 spends one on the result's address
        self.next_register, self.next_stack, self.next_float = 0, self.registers, FIRST_FLOAT_WORD

    def by_address(self, size: int) -> bool:
        """Whether a struct travels as the address of a copy."""
        return self.is_arm and size > 16

    def float_word(self) -> int:
        self.next_float += 1
        return self.next_float - 1

    def words(self, size: int = 8) -> tuple[int, int]:
        """The first word and the count of words, for an integer, a pointer or a struct."""
        count = 1 if self.by_address(size) else (size + 7) // 8
        if count <= 2 and self.next_register + count <= self.registers:
            self.next_register += count
            return self.next_register - count, count
        if self.is_arm:
            self.next_register = self.registers  # nothing goes back to a register after the stack
        self.next_stack += count
        if self.next_stack > FIRST_FLOAT_WORD:
            raise ValueError("the arguments take more words than the engine passes")
        return self.next_stack - count, count
