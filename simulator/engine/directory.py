"""The directory: for each line in any private cache, who holds it and who answers for it.

It is a hash table with linear probing, large enough that it never evicts. An entry's index holds
only until the next removal.
"""

from typing import Final

import numpy as np

from simulator.compiler import Rows, Struct, Table, compiled, inlined
from simulator.engine.tags import NONE, spread


class Entry(Struct):
    line: int = NONE
    space: int = 0
    owner: int = NONE  # the core that holds it Exclusive, Owned or Modified
    contended: bool = False  # written by one core and used by another


class Directory(Struct):
    shift: Final[int]
    entries: Rows[Entry]
    holders: Table[np.int64]  # a bit per core


def build_directory(private_lines: int, cores: int) -> Directory:
    bits = (2 * private_lines + 8).bit_length()
    return Directory(
        shift=64 - bits,
        entries=Rows(Entry, 2**bits),
        holders=np.zeros((2**bits, (cores + 63) // 64), np.int64),
    )


@inlined
def locate(directory: Directory, line: int, space: int) -> int:
    """The index of a line's entry, or of the vacant one where it would go."""
    index = spread(line, directory.shift)
    while True:
        entry = directory.entries[index]
        if entry.line == NONE or (entry.line == line and entry.space == space):
            return index
        index = (index + 1) & (len(directory.entries) - 1)


@inlined
def add_holder(directory: Directory, index: int, core: int) -> None:
    directory.holders[index, core >> 6] |= 1 << (core & 63)


@inlined
def others(directory: Directory, index: int, word: int, core: int) -> int:
    """64 cores' bits of an entry's holders, without the given core's."""
    own = 1 << (core & 63) if core >> 6 == word else 0
    return directory.holders[index, word] & ~own


@inlined
def has_others(directory: Directory, index: int, core: int) -> bool:
    bits = 0
    for word in range(directory.holders.shape[1]):
        bits |= others(directory, index, word, core)
    return bits != 0


@compiled
def drop_holder(directory: Directory, index: int, core: int) -> None:
    """The entry goes with its last holder."""
    directory.holders[index, core >> 6] &= ~(1 << (core & 63))
    if directory.entries[index].owner == core:
        directory.entries[index].owner = NONE
    if not has_others(directory, index, core):
        _vacate(directory, index)


@inlined
def _vacate(directory: Directory, hole: int) -> None:
    """Pull later entries of the run back, so that no search stops short of them."""
    mask = len(directory.entries) - 1
    index = (hole + 1) & mask
    while directory.entries[index].line != NONE:
        entry = directory.entries[index]
        if (index - spread(entry.line, directory.shift)) & mask >= (index - hole) & mask:
            moved = directory.entries[hole]
            moved.line, moved.space = entry.line, entry.space
            moved.owner, moved.contended = entry.owner, entry.contended
            for word in range(directory.holders.shape[1]):
                directory.holders[hole, word] = directory.holders[index, word]
                directory.holders[index, word] = 0
            hole = index
        index = (index + 1) & mask
    vacant = directory.entries[hole]
    vacant.line, vacant.owner, vacant.contended = NONE, NONE, False
