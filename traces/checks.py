"""What the engine relies on in records that no parser of ours has made."""

import numpy as np

from simulator import InputError
from simulator.plugins import Block, Kind, Operation, is_access, is_fetch

_ORDINARY = is_access(np.arange(256)) | is_fetch(np.arange(256))  # by kind


def check_records(records: Block, label: str, first_row: int = 0) -> None:
    """Refuse the first record that breaks a rule. Ordinary accesses cost two quick passes."""
    kind, size = records.kind, records.size
    faults = {}
    if size.min(initial=1) == 0:
        faults["an access needs a size of at least 1"] = (size == 0) & _ORDINARY[kind]
    if not _ORDINARY[: int(kind.max(initial=0)) + 1].all():
        computes, huge = kind == Kind.COMPUTE, records.address >= 2**63
        faults |= {
            f"a kind must be from 0 to {max(Kind)}": kind > max(Kind),
            "the size of a COMPUTE must be an Operation": computes & (size > max(Operation)),
            "a count or time must be below 2**63": huge & (computes | (kind == Kind.TIME)),
        }
    for rule, rows in faults.items():
        if rows.any():
            raise InputError(f"{label}, row {first_row + rows.argmax()}: {rule}")
