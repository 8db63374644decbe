"""What the engine relies on in records that no parser of ours has made."""

from simulator import InputError
from simulator.plugins import Block, Kind, Operation


def check_records(records: Block, label: str, first_row: int = 0) -> None:
    """Refuse the first record that breaks a rule. Ordinary accesses cost two quick passes."""
    kind, size = records.kind, records.size
    faults = {}
    if size.min(initial=1) == 0:
        faults["an access needs a size of at least 1"] = (size == 0) & (kind < Kind.COMPUTE)
    if kind.max(initial=0) >= Kind.COMPUTE:
        computes, huge = kind == Kind.COMPUTE, records.address >= 2**63
        faults |= {
            f"a kind must be from 0 to {max(Kind)}": kind > max(Kind),
            "the size of a COMPUTE must be an Operation": computes & (size > max(Operation)),
            "a count or time must be below 2**63": huge & (computes | (kind == Kind.TIME)),
        }
    for rule, rows in faults.items():
        if rows.any():
            raise InputError(f"{label}, row {first_row + rows.argmax()}: {rule}")
