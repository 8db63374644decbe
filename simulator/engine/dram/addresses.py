"""Which channel, bank and row hold an address."""

from typing import Final

import numpy as np

from simulator.compiler import (
    Struct,
    Table,
    inlined,
    outlined,
    popcount,
    shift_right,
    trailing_zeros,
    unlikely,
)
from simulator.errors import InputError
from simulator.machine.dram import DramSettings


class AddressMap(Struct):
    """Where each field starts, once the channel has been divided out of the address."""

    channels: Final[int]
    channel_shift: Final[int]
    rank_shift: Final[int]
    group_shift: Final[int]
    bank_shift: Final[int]
    row_shift: Final[int]
    ranks: Final[int]
    groups: Final[int]
    banks_per_group: Final[int]
    rows: Final[int]
    xor_row: Final[bool]
    xors: Table[np.int64]  # rows of (a bit, the mask of those whose parity it becomes)


def build_address_map(settings: DramSettings, line_bytes: int) -> AddressMap:
    device = settings.part
    column_bytes = max(line_bytes, device.burst_bytes)
    if any(mask % column_bytes for mask in settings.xor_masks.values()):
        raise InputError(f"dram.address_xor names a bit inside a request's {column_bytes} bytes")
    sizes = {
        "channel": 1,
        "rank": device.ranks,
        "group": device.bank_groups,
        "bank": device.banks_per_group,
        "row": device.rows,
        "column": device.row_size // column_bytes,
    }
    shifts, stride = {}, column_bytes
    for field in reversed(settings.address_map.split(":")):
        shifts[f"{field}_shift"] = stride.bit_length() - 1
        stride *= sizes[field]
    del shifts["column_shift"]
    return AddressMap(
        channels=settings.channels,
        ranks=device.ranks,
        groups=device.bank_groups,
        banks_per_group=device.banks_per_group,
        rows=device.rows,
        xor_row=settings.xor_row,
        xors=np.array([*settings.xor_masks.items()], np.int64).reshape(-1, 2),
        **shifts,
    )


@outlined
def _fold(value: int, bits: int) -> int:
    """The XOR of all its slices of so many bits."""
    folded = 0
    while value and bits:
        folded ^= value & ((1 << bits) - 1)
        value >>= bits
    return folded


@outlined
def _xor_bits(fields: AddressMap, address: int) -> int:
    mapped = address
    for term in range(len(fields.xors)):
        bit, parity = fields.xors[term, 0], popcount(address & fields.xors[term, 1]) & 1
        mapped = mapped & ~(1 << bit) | parity << bit
    return mapped


@inlined
def locate(fields: AddressMap, address: int) -> tuple[int, int, int]:
    """The channel, the bank (numbered by rank, then group) and the row. High bits wrap."""
    if unlikely(len(fields.xors) > 0):
        address = _xor_bits(fields, address)
    channel = 0
    if fields.channels > 1:
        # A division, not a mask, so that any number of channels works.
        above = shift_right(address, fields.channel_shift)
        below = address & ((1 << fields.channel_shift) - 1)
        channel = above % fields.channels
        address = (above // fields.channels) << fields.channel_shift | below
    rank = (address >> fields.rank_shift) & (fields.ranks - 1)
    group = (address >> fields.group_shift) & (fields.groups - 1)
    bank = (address >> fields.bank_shift) & (fields.banks_per_group - 1)
    row = (address >> fields.row_shift) & (fields.rows - 1)
    if unlikely(fields.xor_row):
        folded = _fold(row, trailing_zeros(fields.groups * fields.banks_per_group))
        group ^= folded & (fields.groups - 1)
        bank ^= folded >> trailing_zeros(fields.groups)
        if fields.channels % 2 == 0:
            channel ^= _fold(row, 1)
    return channel, (rank * fields.groups + group) * fields.banks_per_group + bank, row
