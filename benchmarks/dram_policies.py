"""What the DRAM policies gain and cost. `python -m benchmarks.dram_policies` prints the tables."""

from typing import Any

import numpy as np

from simulator import Machine, simulate_mix
from simulator.plugins import Kind, Traits
from simulator.standalone.dram import simulate_dram
from traces import from_arrays

DEVICE = "ddr5-4800"
ROW = 1 << 17  # from an address to the next row of its bank
HAMMER_GAP = 120  # cycles: just over tRC, so that nearly every read has an activate
THRESHOLD = 10_000


def unfairness(scheduler: str, chased: int = 20_000, device: str = DEVICE) -> dict[str, float]:
    """A stream beside a chain of dependent loads at random addresses."""
    stream = from_arrays(64 * np.arange(20 * chased), name="stream")
    lines = np.random.default_rng(0).integers(2**24, size=chased)
    chase = from_arrays(64 * lines, dependence=np.minimum(np.arange(chased), 1), name="chase")
    changes = {"core.model": "out-of-order", "dram.device": device, "dram.scheduler": scheduler}
    return dict(simulate_mix([stream, chase], Machine.load("flat4").set(changes)).stats)


def hammer(mitigation: Any, reads: int = 200_000, seed: int = 0) -> dict[str, float]:
    """Reads that alternate between the rows on either side of a victim."""
    turns = np.arange(reads)
    addresses = (40_000 + 2 * (turns % 2)) * ROW + turns // 2 % 64 * 64
    records = np.stack([HAMMER_GAP * turns, addresses], axis=1).ravel()
    kinds = np.tile([Kind.TIME, Kind.LOAD], reads)
    source = from_arrays(records, kinds, traits=Traits(times=True, filtered=True))
    machine = Machine().set({"dram.device": DEVICE, "dram.mitigation": mitigation})
    return dict(simulate_dram(source, machine, seed=seed).stats)


def main() -> None:
    for device in (DEVICE, "ddr4-3200"):
        for scheduler in ("fr-fcfs", "bliss"):
            stats = unfairness(scheduler, device=device)
            figures = (f"{name} {stats[name]:.2f}" for name in ("unfairness", "weighted_speedup"))
            print(device, scheduler, *figures, sep=", ")
    names = (
        "most_activations",
        "victim_refreshes",
        "read_latency_cycles",
        "mitigation.storage_bits",
    )
    for mitigation in ("monitor", "para", {"name": "graphene", "threshold": THRESHOLD}):
        stats = hammer(mitigation)
        print(mitigation, *(f"{name} {stats[f'dram.{name}']:,.1f}" for name in names), sep=", ")


if __name__ == "__main__":
    main()
