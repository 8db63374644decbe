"""The rules for a hit that involves nothing but its own cache.

The controller, the fast paths and a core that runs ahead of the others all go by these.
"""

from simulator.compiler import NONE, compiled, inlined, shift_right
from simulator.engine.cache.state import (
    CONTENDED,
    SOURCE,
    STATE,
    Cache,
    Request,
    is_write,
    set_filter,
    slot_of,
)
from simulator.engine.chip import Chip
from simulator.engine.coherence.protocol import writes_silently
from simulator.engine.core.state import Core, issue_time


@inlined
def is_local(chip: Chip, cache: Cache, slot: int, writes: bool) -> bool:
    """Whether using a line changes no state, and need not be in order with other cores."""
    if cache.rules.coherent and cache.lines[slot, CONTENDED]:
        return False
    return (not writes) | writes_silently(chip.protocol, cache.lines[slot, STATE])


@inlined
def has_arrived(chip: Chip, core: Core, cache: Cache, slot: int) -> bool:
    """Whether a line is there in time for anything that the core does next."""
    arrival = chip.timeline.cells[cache.first_arrival + slot]
    return arrival <= issue_time(core) + cache.latency * cache.clock.period


@inlined
def settle(chip: Chip, cache: Cache, request: Request, slot: int, state: int) -> None:
    """After a hit on a line that has arrived: it is now the cache's own, and may be filtered."""
    if cache.rules.coherent:
        cache.lines[slot, SOURCE] = cache.source
    line, heard = cache.tags.lines[slot], cache.rules.promotes_writes | (not is_write(request))
    if not heard and cache.filter[line & max(cache.filter_mask, 0)] != line:
        return  # the policy must hear of the next read
    local = is_local(chip, cache, slot, False)
    set_filter(cache, line, local, local & writes_silently(chip.protocol, state))


@compiled
def stays_in_l1(
    chip: Chip, cache: Cache, address: int, size: int, writes: bool, in_flight: bool
) -> bool:
    """Whether an access may be made ahead of the other cores, if need be to a line `in_flight`."""
    if not cache.holds_lines or cache.prefetches:
        return False
    core, first = chip.cores[cache.core], shift_right(address, cache.line_shift)
    last = shift_right(address + size - 1, cache.line_shift)
    for line in (first, last):
        slot = slot_of(cache, line, cache.asid)
        if slot == NONE or not is_local(chip, cache, slot, writes):
            return False
        # Another core, or a skipping policy, can tell whether a line is still on its way.
        is_seen = cache.rules.coherent or core.skipper.active
        if is_seen and not (in_flight or has_arrived(chip, core, cache, slot)):
            return False
    return 0 <= last - first <= 1  # as many lines as the filter passes
