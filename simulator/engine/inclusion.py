"""An inclusive cache takes its victim away from the caches above it."""

from simulator.compiler import compiled, shift_right
from simulator.engine.cache import STATE, Cache, change_state, slot_of
from simulator.engine.chip import Chip
from simulator.engine.coherence import message, node_of, tell_directory
from simulator.engine.core import Core
from simulator.engine.directory import locate
from simulator.engine.protocol import INVALID, is_dirty
from simulator.engine.tags import NONE


@compiled
def back_invalidate(chip: Chip, cache: Cache, address: int, space: int, time: int) -> bool:
    """Drop every upper copy of the line at an address. True if one was dirty."""
    core = chip.cores[cache.core]
    dirty = _drop_above(chip, core, cache, address, space, time)
    if not cache.shared:
        return dirty
    for number in range(len(chip.cores)):
        other = chip.cores[number]
        if (
            other.data.space == space
            and number != core.number
            and _may_hold(chip, other, cache, address)
        ):
            dirty |= _drop_above(chip, other, cache, address, space, time)
    return dirty


@compiled
def _may_hold(chip: Chip, core: Core, cache: Cache, address: int) -> bool:
    """The directory saves searching every core, where it tracks lines of the victim's size."""
    if not core.data.coherent or core.data.line_shift != cache.line_shift:
        return True
    index = locate(chip.directory, shift_right(address, cache.line_shift), core.data.space)
    return chip.directory.holders[index, core.number >> 6] >> (core.number & 63) & 1 != 0


@compiled
def _drop_above(chip: Chip, core: Core, cache: Cache, address: int, space: int, time: int) -> bool:
    dirty = False
    for level in range(cache.level):
        upper = core.caches[level]
        if not upper.shared and upper.space != space:
            continue
        first = shift_right(address, upper.line_shift)
        for line in range(first, first + (1 << (cache.line_shift - upper.line_shift))):
            slot = slot_of(upper, line, space)
            if slot == NONE:
                continue
            returned = int(is_dirty(upper.lines[slot, STATE])) << upper.line_shift
            dirty |= returned > 0
            upper.back_invalidations += 1
            change_state(upper, slot, INVALID)
            if upper.coherent:
                tell_directory(chip, core, line)
            if cache.shared and not upper.shared:
                home = node_of(chip, cache, address)
                asked = message(chip, core, time, (home, core.number), 0)
                message(chip, core, asked, (core.number, home), returned)
    return dirty
