"""What a request waits for inside a cache: its bank, the look-up, and an MSHR."""

from simulator.compiler import compiled, inlined
from simulator.engine.cache import Cache, bank_of
from simulator.engine.core import Core, issue_time
from simulator.engine.timeline import Timeline, delay, enter_bank, is_known


@inlined
def after_lookup(timeline: Timeline, cache: Cache, line: int, time: int) -> int:
    if cache.shared:
        bank = cache.first_bank + bank_of(cache, line)
        time = enter_bank(timeline, time, bank, cache.clock_number, cache.bank_cycles)
    return delay(timeline, time, cache.latency * cache.clock.period)


@inlined
def has_arrived(core: Core, cache: Cache, arrival: int) -> bool:
    """Whether a line of a core's L1 is there in time for anything that the core does next."""
    return arrival <= issue_time(core) + cache.latency * cache.clock.period


@inlined
def choose_mshr(timeline: Timeline, cache: Cache, line: int, time: int) -> int:
    """The cell of an MSHR that is free at a time, or else of the one that will be free first."""
    bank = bank_of(cache, line)
    first, turn = cache.first_mshr + bank * cache.mshrs, cache.next_mshr[bank]
    cache.next_mshr[bank] = turn + 1 if turn + 1 < cache.mshrs else 0
    if timeline.cells[first + turn] <= time and is_known(time):
        return first + turn
    return _first_free(timeline, first, cache.mshrs, first + turn)


@compiled
def _first_free(timeline: Timeline, first: int, count: int, longest_used: int) -> int:
    soonest = timeline.cells[first]
    for cell in range(first, first + count):
        soonest = min(soonest, timeline.cells[cell])
    if not is_known(soonest):
        return longest_used
    while timeline.cells[first] != soonest:
        first += 1
    return first


@compiled
def has_free_mshr(timeline: Timeline, cache: Cache, line: int, time: int) -> bool:
    first = cache.first_mshr + bank_of(cache, line) * cache.mshrs
    return timeline.cells[_first_free(timeline, first, cache.mshrs, first)] <= time
