"""Stride prefetching by instruction, as ChampSim's `ip_stride` does it."""

import numpy as np

from simulator.plugins import PREFETCH, Lookup, Prefetcher, register, setting, table

WAYS = 4


class ChampsimIpStride(Prefetcher):
    """Fetches ahead, within the page, of a load that repeats a stride in lines."""

    entries: int = setting(1024, "Loads tracked, in 4 ways", ge=WAYS, le=2**20, multiple_of=WAYS)
    degree: int = setting(3, "Strides fetched ahead", ge=1, le=32)
    page: int = setting(4096, "Bytes in the page at whose end it stops", ge=1, le=2**30)

    uses_pcs = True

    owner = table(np.int64, lambda self: self.entries, -1, bits=16)
    last_line = table(np.int64, lambda self: self.entries, bits=42)
    stride = table(np.int64, lambda self: self.entries, bits=16)
    last_used = table(np.int64, lambda self: self.entries, bits=2)
    clock = register(bits=0)

    def on_access(self, access: Lookup) -> None:
        if access.for_store:
            return
        # A prefetch from above carries no PC there, and loads in the same four bytes are one.
        owner = 0 if access.kind == PREFETCH else (access.pc >> 2) & (2**62 - 1)
        entry = self.entry_of(owner)
        stride = access.line - self.last_line[entry] if self.owner[entry] == owner else 0
        if stride != 0 and stride == self.stride[entry]:
            lines = max(self.page // self.line_bytes, 1)
            below = int(2 * self.mshr_occupancy() >= self.mshr_capacity())
            for ahead in range(1, self.degree + 1):
                if 0 <= access.line % lines + ahead * stride < lines:
                    self.prefetch(access.line + ahead * stride, below)
        self.clock += 1
        self.owner[entry], self.last_used[entry] = owner, self.clock
        self.last_line[entry], self.stride[entry] = access.line, stride

    def entry_of(self, owner: int) -> int:
        """A load's entry, or else the least recent in its set."""
        first = oldest = owner % (self.entries // WAYS) * WAYS
        for entry in range(first, first + WAYS):
            if self.owner[entry] == owner:
                return entry
            if self.last_used[entry] < self.last_used[oldest]:
                oldest = entry
        return oldest
