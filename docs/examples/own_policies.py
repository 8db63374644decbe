"""Write a replacement policy and a prefetcher, and compare them with DRRIP and Belady.

Three traces on two machines. Writes policies.png, and a table and a report in own_policies/.
"""

import numpy as np

from simulator import Machine, sweep
from simulator.plugins import Prefetcher, Replacement, per_line, register, setting
from simulator.results import plots
from traces import from_arrays, sample_trace


class Newest(Replacement):
    """Evicts the line used last, which keeps part of a loop that is too long for the cache."""

    last_use = per_line(np.int64)
    clock = register()

    def on_hit(self, access):
        self.clock += 1
        self.last_use[access.set, access.way] = self.clock

    def on_fill(self, access):
        self.on_hit(access)

    def victim(self, access):
        return self.last_use[access.set].argmax()


class Ahead(Prefetcher):
    """Fetches the lines after a miss."""

    degree: int = setting(3, "Lines to fetch", ge=1, le=8)

    def on_access(self, access):
        if not access.hit:
            for step in range(1, self.degree + 1):
                self.prefetch(access.line + step)


# Put open_trace("yours.champsimtrace.xz") here. The last two are the addresses of loads.
traces = {
    "gzip": sample_trace(),
    "loop": from_arrays(np.tile(np.arange(2048), 20) * 64),  # twenty passes over 128 KiB
    "skewed": from_arrays(np.random.default_rng(0).zipf(1.1, 40_000) * 7919 % 2**20 * 64),
}
# The L2s are shrunk, so that these short traces fill them. With no TLBs, they hold no page tables.
changes = {"l2.size": "64KiB", "tlb": None}
machines = {name: Machine.load(name).set(changes) for name in ("flat4", "modern")}

# Named cases, because Belady's bound does not hold in a cache that prefetches.
designs = {
    "drrip": {"l2.replacement": "drrip"},
    "belady": {"l2.replacement": "belady"},
    "newest": {"l2.replacement": Newest},
    "drrip+ahead": {"l2.replacement": "drrip", "l2.prefetcher": Ahead},
}
table = sweep(traces, machines, {"design": designs}, out="own_policies", jobs=1)

misses = table.pivot(index=["source", "machine"], columns="design", values="l2.misses")
print(misses)
plots.bars(table, "l2.misses", x="source", baseline={"design": "drrip"}).savefig("policies.png")
