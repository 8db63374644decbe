"""Dinero's copy-back and invalidate records. They act on one core's caches, and take no time."""

from simulator.compiler import NONE, outlined, shift_right
from simulator.engine.cache.controller import write_back
from simulator.engine.cache.inclusion import back_invalidate
from simulator.engine.cache.prefetch.queue import issue_prefetches
from simulator.engine.cache.state import STATE, change_state, slot_of
from simulator.engine.chip import Chip
from simulator.engine.coherence.protocol import CLEAN, INVALID, WRITE_BACK, does, next_state
from simulator.engine.coherence.transactions import tell_directory
from simulator.engine.core.state import Core, now


@outlined
def maintain(chip: Chip, core: Core, invalidates: bool, address: int, whole_cache: bool) -> None:
    for level in range(len(core.caches)):
        cache = core.caches[level]
        first = slot_of(cache, shift_right(address, cache.line_shift), cache.asid)
        slots = range(len(cache.lines)) if whole_cache else range(max(first, 0), first + 1)
        for slot in slots:
            line, state = cache.tags.lines[slot], int(cache.lines[slot, STATE])
            if line == NONE or (cache.tags.several_asids and cache.tags.asids[slot] != cache.asid):
                continue
            if invalidates:
                change_state(cache, slot, INVALID)
                if cache.rules.inclusive:
                    back_invalidate(chip, cache, line, cache.asid, now(core))
            else:
                change_state(cache, slot, next_state(chip.protocol, state, CLEAN))
                if does(chip.protocol, state, CLEAN, WRITE_BACK):
                    write_back(chip, cache, (line, cache.asid, state), now(core))
            if cache.rules.coherent:
                tell_directory(chip, core, line)
    issue_prefetches(chip, core, now(core))  # a write-back's victim may have set some off
