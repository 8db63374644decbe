"""The hot loop of an out-of-order core whose source has dependences.

Each record needs its own timing, but while they are plain hits none needs the turn's checks.
"""

from simulator.compiler import NONE, assume, outlined
from simulator.engine.cache.state import request_for
from simulator.engine.chip import Chip
from simulator.engine.core.frontend import fetch
from simulator.engine.core.loadstore import load, store
from simulator.engine.core.state import Core, pc_at
from simulator.engine.fastpath.filter import crossings_if_passing
from simulator.engine.fastpath.streak import pass_hit, safe_length
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.records import LOAD, STORE, Kind, is_fetch


@outlined
def _passes(chip: Chip, core: Core, kind: int, address: int, size: int) -> bool:
    last_pc, core.pc = core.pc, pc_at(core, core.records.cursor, core.records.cursor)
    cache = core.front_end.cache if is_fetch(kind) else core.data
    purpose = FETCH if is_fetch(kind) else WRITE if kind == STORE else READ
    if pass_hit(chip, core, cache, request_for(purpose, address, size, 0)):
        return True
    core.pc = last_pc
    return False


@outlined
def pass_dependent_streak(chip: Chip, core: Core, stop: int) -> None:
    records, hits = core.records, core.filter
    assume(chip.timed & core.window.has_dependences & records.fetches)
    assume(not (core.in_order | core.mmu.translates))
    # Too few for a slow load among them to fill the window.
    length = min(safe_length(chip, core, stop), core.window.size - 1, core.loads.size - 1)
    for cursor in range(records.cursor, records.cursor + length):
        kind = int(records.kind[cursor])
        if not (is_fetch(kind) | (kind == LOAD) | (kind == STORE)):
            return
        address, size = records.address[cursor], int(records.size[cursor])
        lane = hits.lanes[Kind.FETCH.value if is_fetch(kind) else kind]
        crossings = crossings_if_passing(hits, lane, address, size)
        if crossings == NONE:
            if not _passes(chip, core, kind, address, size):
                return
            crossings = 0
        mispredicted = False
        if is_fetch(kind):
            mispredicted = fetch(chip, core, kind, address, size, crossings)
        else:
            if len(records.pc):
                core.pc = records.pc[cursor]
            if kind == LOAD:
                load(chip, core, address, size, crossings)
            else:
                store(chip, core, address, size, crossings)
        records.cursor = cursor + 1
        if mispredicted:
            return
