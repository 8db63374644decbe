"""Write a threaded workload with false sharing, see it on mesh32, fix it, and see the gain."""

import numpy as np
from numba import njit

from simulator import simulate
from simulator.plugins import setting
from simulator.threads import Workload, compute


@njit
def add_up(thread, values, sums):
    for _ in range(40):
        for value in values[thread.number]:
            sums[thread.number, 0] += value  # indexing the program's arrays is what gets simulated
            compute(thread, integer=3)


class Sum(Workload):
    """Each thread adds its row of values into its own sum, many times over."""

    spacing: int = setting(1, "Eight-byte words from one thread's sum to the next", ge=1)

    def prepare(self, program):
        values = np.arange(program.threads * 100).reshape(program.threads, -1)
        sums = program.zeros("sums", (program.threads, self.spacing), np.int64)
        return program.array("values", values), sums

    def run(self, thread, data):
        thread.call(add_up, thread, *data)

    def report(self, data):
        return {"total": int(data[1].sum())}


# Eight sums share each 64-byte line. The fix gives each a line of its own.
packed = simulate(Sum(spacing=1), "mesh32", miss_causes=True)
padded = simulate(Sum(spacing=8), "mesh32", miss_causes=True)

# No thread reads another's data, so any coherence miss is false sharing.
print(f"{'':22}{'packed':>10}{'padded':>10}")
for name in ("l1d.coherence_misses", "l1d.invalidations", "mesh.packets", "cycles"):
    print(f"{name:22}{packed.stats[name]:>10,}{padded.stats[name]:>10,}")

lines = packed.details["contended_lines"]
print(f"The most contended line is at byte {lines['offset'][0]} of {lines['array'][0]}.")

speedup = packed.stats["seconds"] / padded.stats["seconds"]
print(f"Padding makes it {speedup:.1f} times as fast.")
