"""Which channel, bank and row hold an address."""

from simulator.compiler import Struct, inlined, outlined, shift_right, trailing_zeros, unlikely
from simulator.machine.dram import DramSettings


class AddressMap(Struct):
    """Where each field starts, once the channel has been divided out of the address."""

    channels: int
    channel_shift: int
    rank_shift: int
    group_shift: int
    bank_shift: int
    row_shift: int
    ranks: int
    groups: int
    banks_per_group: int
    rows: int
    xor_row: bool


def build_address_map(settings: DramSettings, line_bytes: int) -> AddressMap:
    device = settings.part
    column_bytes = max(line_bytes, device.burst_bytes)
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


@inlined
def locate(fields: AddressMap, address: int) -> tuple[int, int, int]:
    """The channel, the bank (numbered by rank, then group) and the row. High bits wrap."""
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
