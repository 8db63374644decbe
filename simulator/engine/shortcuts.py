"""Decides which of the engine's fast paths are exact for a core as it is now set up."""

from simulator.engine.cache import Cache, is_plain
from simulator.engine.chip import Chip
from simulator.engine.core import BASE, UNTIMED, Core
from simulator.engine.filter import FETCHES, LOADS, MOST_ENTRIES, NEVER_PASSES, STORES
from simulator.engine.log import HIT
from simulator.engine.streak import FIELD_BITS
from simulator.engine.tags import NONE
from simulator.plugins.source import Kind

COLUMN_OF = {
    Kind.LOAD: LOADS,
    Kind.SKIPPABLE_LOAD: LOADS,
    Kind.STORE: STORES,
    Kind.FETCH: FETCHES,
    Kind.BRANCH_TAKEN: FETCHES,
    Kind.BRANCH_NOT_TAKEN: FETCHES,
}


def choose_shortcuts(chip: Chip) -> None:
    """Call again after changing what is timed, watched or logged."""
    for core in chip.cores:
        core.busy_cause = BASE if chip.timed else UNTIMED
        _set_up_filter(core)
        for cache in core.caches:
            cache.plain = is_plain(cache)
        entrances = [core.data, core.instructions] if core.fetches else [core.data]
        unobserved = not (core.prefetches or core.predicts or core.translates or len(chip.log.rows))
        alone = len(chip.cores) == 1 and not chip.timed and core.filter.splits
        core.runs_free = alone and unobserved and all(cache.plain for cache in entrances)
        hits_cost_the_same = (
            core.width == 1 if core.in_order else core.data.latency <= core.hidden_cycles
        )
        timed_in_bulk = hits_cost_the_same and not core.has_dependences
        filters = core.data.filter_mask != NONE and not core.translates
        core.streaks = core.runs_free or (filters and (timed_in_bulk or not chip.timed))
        fetches_first = core.has_dependences and not core.accesses_are_steps
        core.dependent_streaks = filters and chip.timed and fetches_first


def _filter_mask(core: Core, cache: Cache) -> int:
    if not cache.holds_lines or not cache.tags.ignores_repeated_hits or cache.prefetches:
        return NONE
    if cache.watched & HIT or core.logged_until or cache.clock is not core.clock:
        return NONE
    return min(cache.tags.set_alignment, MOST_ENTRIES) - 1


def _set_up_filter(core: Core) -> None:
    hits = core.filter
    hits.entries[:] = NONE
    for kind, column in COLUMN_OF.items():
        cache = core.instructions if column == FETCHES else core.data
        cache.filter_mask = _filter_mask(core, cache)
        lane = hits.lanes[kind]
        lane.start, lane.tally = column * MOST_ENTRIES, 1 << FIELD_BITS * column
        lane.line_shift = (cache if cache.holds_lines else cache.below).line_shift
        lane.mask = max(cache.filter_mask, 0)
        if column == FETCHES and not core.fetches:  # every fetch passes, as line 0 or line 1
            lane.line_shift, lane.mask = 63, 1
            hits.entries[lane.start : lane.start + 2] = 0, 1
        predicted = core.predicts and kind in (Kind.BRANCH_TAKEN, Kind.BRANCH_NOT_TAKEN)
        if predicted or kind == Kind.SKIPPABLE_LOAD:  # a streak stops for these
            lane.start = NEVER_PASSES * MOST_ENTRIES
