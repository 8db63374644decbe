"""Decides which of the engine's fast paths are exact for a core as it is now set up."""

import inspect

from simulator.compiler import NONE
from simulator.engine.cache.state import Cache, is_plain
from simulator.engine.chip import Chip
from simulator.engine.core.state import BASE, UNTIMED, Core
from simulator.engine.fastpath.filter import CODE_ENTRIES, MOST_ENTRIES, NEVER_ARMED, WRITABLE
from simulator.engine.fastpath.streak import FIELD_BITS
from simulator.engine.log import HIT
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.records import Kind


def choose_fast_paths(chip: Chip) -> None:
    """Call again after changing what is watched or logged, or a cache's tags or clock."""
    for core in chip.cores:
        for cache in core.caches:
            cache.plain = inspect.unwrap(is_plain)(cache)
        for cache in _entrances(core):
            watched = cache.watched & HIT or core.control.logged_until
            cache.hits_unwatched = cache.holds_lines and not watched and cache.clock is core.clock
            cache.passes_hits = cache.hits_unwatched and not cache.prefetches
            filters = cache.passes_hits and cache.tags.ignores_repeated_hits
            cache.filter_mask = min(cache.tags.set_alignment, MOST_ENTRIES) - 1 if filters else NONE
        _set_up_lanes(chip, core)
    choose_streaks(chip)


def choose_streaks(chip: Chip) -> None:
    """Call again after going from timed to functional, or back."""
    for core in chip.cores:
        hits, window = core.filter, core.window
        core.counts.busy_cause = BASE if chip.timed else UNTIMED
        hits.entries[:] = NONE
        if not core.front_end.uses_cache:
            hits.entries[CODE_ENTRIES : CODE_ENTRIES + 2] = 0, 1
        passes, translates = core.data.passes_hits, core.mmu.translates
        even = core.width == 1 if core.in_order else core.data.latency <= window.hidden_cycles
        # A streak would pass over unconditional branches, and the targets of all.
        follows_targets = core.front_end.predicts and core.records.has_registers
        hits.counts = passes and not chip.timed and (translates or core.front_end.predicts)
        plain = not (translates or follows_targets or hits.counts)
        hits.streaks = passes and plain and (even or not chip.timed)
        if core.has_pipeline:
            core.pipeline.streaks = passes and even
        hits.takes_misses = passes and _is_alone(chip, core)
        hits.follows_paths = passes and not chip.timed and _keeps_its_code(core)


def _is_alone(chip: Chip, core: Core) -> bool:
    """Whether nothing but its own plain L1s need hear of an access."""
    if chip.timed or len(chip.cores) > 1 or len(chip.log.rows):
        return False
    plain = all(cache.plain and cache.passes_hits for cache in _entrances(core))
    return plain and not core.prefetches


def _keeps_its_code(core: Core) -> bool:
    """Whether, once a fetch has hit, more of its line need no look-up, whatever the data does."""
    front_end = core.front_end
    if core.mmu.maps_pages or front_end.predictor.sees_instructions:
        return False
    undisturbed = not any(cache.rules.inclusive for cache in core.caches)
    own_filter = front_end.cache is not core.data and front_end.cache.filter_mask != NONE
    return not front_end.uses_cache or (undisturbed and own_filter)


def _entrances(core: Core) -> list[Cache]:
    return [core.data, core.front_end.cache] if core.front_end.uses_cache else [core.data]


def _set_up_lanes(chip: Chip, core: Core) -> None:
    """A streak stops at each kind of record whose lane is left as it is."""
    purposes = {Kind.LOAD: READ, Kind.STORE: WRITE, Kind.FETCH: FETCH}
    if not core.front_end.predicts:
        purposes |= {Kind.BRANCH_TAKEN: FETCH, Kind.BRANCH_NOT_TAKEN: FETCH}
    for kind, purpose in purposes.items():
        lane = core.filter.lanes[kind]
        cache = core.front_end.cache if purpose == FETCH else core.data
        lane.tally = 1 << FIELD_BITS * purpose
        if purpose == FETCH and not core.front_end.uses_cache:  # all pass, as line 0 or line 1
            lane.start, lane.line_shift, lane.mask = CODE_ENTRIES, 63, 1
            continue
        lane.line_shift = (
            cache if cache.holds_lines else cache.link.below or chip.memory
        ).line_shift
        lane.start, lane.mask = NEVER_ARMED, 0
        if cache.filter_mask != NONE:
            lane.start = (CODE_ENTRIES if cache is not core.data else 0) + WRITABLE * (
                purpose == WRITE
            )
            lane.mask = cache.filter_mask
