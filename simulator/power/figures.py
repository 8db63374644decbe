"""Default energy figures of caches and routers, at 1 V.

They are from CACTI at 45 nm and 360 K, with one bank and no ECC. Its low-power devices run at
0.7 V, so their figures are scaled here as the model scales them back.
"""

import math
from typing import NamedTuple

import numpy as np

from simulator.machine.machine import Machine


class Figures(NamedTuple):
    event_pj: float
    leakage_mw: float


CACTI_VOLTS = {"fast": 1.0, "low-power": 0.7}
# By size in KiB. A first-level cache reads 8 bytes; a lower one reads its tags, then a line.
FIRST_LEVEL = {
    "fast": {32: Figures(19, 42), 64: Figures(32, 75)},
    "low-power": {32: Figures(10, 2.9), 64: Figures(16, 4.6)},
}
LOWER_LEVEL = {
    "fast": {256: Figures(140, 298), 512: Figures(222, 562), 1024: Figures(336, 1107)},
    "low-power": {256: Figures(92, 17), 512: Figures(129, 34), 1024: Figures(195, 66)},
}
# Five ports of 8 bytes, without links. The low-power leakage is assumed, in the caches' ratio.
ROUTER = {"fast": Figures(48, 29), "low-power": Figures(27, 1.8)}


def cache_figures(machine: Machine, name: str) -> Figures:
    """Of one access to a bank, and of the leakage of all banks."""
    cache, devices = machine.caches[name], machine.energy.devices
    table = (FIRST_LEVEL if name.startswith("l1") else LOWER_LEVEL)[devices]
    bank = _at_one_volt(_by_size(table, cache.size / cache.banks / 1024), devices)
    default = Figures(bank.event_pj, bank.leakage_mw * cache.banks)
    given = getattr(machine.energy, name)
    return _overridden(default, given.access_pj, given.leakage_mw) if given else default


def router_figures(machine: Machine) -> Figures:
    """Both are assumed to grow with the flit's width."""
    assert machine.mesh
    energy, widths = machine.energy, machine.mesh.flit_bytes / 8
    narrow = _at_one_volt(ROUTER[energy.devices], energy.devices)
    default = Figures(narrow.event_pj * widths, narrow.leakage_mw * widths)
    return _overridden(default, energy.flit_pj, energy.router_leakage_mw)


def _by_size(table: dict[int, Figures], kib: float) -> Figures:
    """Interpolated. Beyond the table, an access follows a wire's length, and leakage the area."""
    nearest = min(max(kib, min(table)), max(table))
    access, leakage = (
        float(np.interp(nearest, list(table), column))
        for column in zip(*table.values(), strict=True)
    )
    return Figures(access * math.sqrt(kib / nearest), leakage * kib / nearest)


def _at_one_volt(figures: Figures, devices: str) -> Figures:
    volts = CACTI_VOLTS[devices]
    return Figures(figures.event_pj / volts**2, figures.leakage_mw / volts)


def _overridden(default: Figures, event_pj: float | None, leakage_mw: float | None) -> Figures:
    return Figures(
        default.event_pj if event_pj is None else event_pj,
        default.leakage_mw if leakage_mw is None else leakage_mw,
    )
