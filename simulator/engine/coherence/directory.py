"""The directory: the sharers and the owner of each line in any private cache. It never evicts."""

from typing import Final

from simulator.compiler import NONE, VALUE, HashTable, Struct, inlined, row_of

# The columns of an entry: the owner's number plus one, or 0; whether one core has written the line
# and another used it; and from there on, a bit for each sharer.
OWNER, IS_CONTENDED, SHARERS = range(VALUE, VALUE + 3)


class Directory(Struct):
    entries: HashTable
    words: Final[int]  # of sharers, in an entry
    lookup_cycles: Final[int]
    message_cycles: Final[int]  # without a mesh


@inlined
def owner_of(directory: Directory, entry: int) -> int:
    return directory.entries.rows[entry, OWNER] - 1


@inlined
def set_owner(directory: Directory, entry: int, core: int) -> None:
    directory.entries.rows[entry, OWNER] = core + 1


@inlined
def is_sharer(directory: Directory, entry: int, core: int) -> bool:
    return directory.entries.rows[entry, SHARERS + (core >> 6)] >> (core & 63) & 1 != 0


@inlined
def set_sharer(directory: Directory, entry: int, core: int, shares: bool) -> None:
    rows, word = directory.entries.rows, SHARERS + (core >> 6)
    rows[entry, word] = rows[entry, word] & ~(1 << (core & 63)) | int(shares) << (core & 63)


@inlined
def other_sharers(directory: Directory, entry: int, word: int, core: int) -> int:
    """One word of an entry's sharers, without the given core's bit."""
    own = 1 << (core & 63) if core >> 6 == word else 0
    return directory.entries.rows[entry, SHARERS + word] & ~own


@inlined
def has_other_sharers(directory: Directory, entry: int, core: int) -> bool:
    bits = 0
    for word in range(directory.words):
        bits |= other_sharers(directory, entry, word, core)
    return bits != 0


@inlined
def has_other_owner(directory: Directory, line: int, asid: int, core: int) -> bool:
    return owner_of(directory, row_of(directory.entries, line, asid)) not in (NONE, core)
