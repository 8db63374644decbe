"""A log of events that Python asked to watch. The engine returns whenever it is nearly full."""

import enum

from simulator.compiler import Rows, Struct, compiled

DRAIN_AT = 2**15
HEADROOM = 2**20  # for the events of one more record: 16 for each byte of the longest


class Event(enum.IntFlag):
    HIT = 1  # a look-up of any kind found its line
    MISS = 2
    SENT = 4  # the cache sent a request to the level below
    INVALIDATED = 8  # it lost a line to another core's write
    COMPLETED = 16  # a core's access finished; `level` is where it was served
    FILLED = 32  # a line came from below, `latency` cycles after `cycle`
    EVICTED = 64  # a line was replaced; `kind` is PREFETCH if it was prefetched and never used
    LATE = 128  # a hit was the first use of a prefetched line, which had not arrived
    DROPPED = 256  # a request of its prefetcher's was refused, or could not be translated
    SHARED = 512  # a look-up was for a line that one core has written and another has used


HIT, MISS, SENT, INVALIDATED, COMPLETED, FILLED, EVICTED, LATE, DROPPED, SHARED = map(int, Event)


class Logged(Struct):
    event: int = 0
    level: int = 0  # the cache's place in `Machine.caches`
    core: int = 0
    position: int = 0  # steps that the core had begun
    cycle: int = 0
    pc: int = 0
    kind: int = 0
    address: int = 0
    size: int = 0
    latency: int = 0


class Log(Struct):
    rows: Rows[Logged]
    unfinished: Rows[Logged]  # a spare row, then one for each continuation that awaits DRAM
    count: int = 0


@compiled
def next_row(log: Log) -> Logged:
    if log.count == len(log.rows):
        raise OverflowError("one record caused too many events to watch")
    log.count += 1
    return log.rows[log.count - 1]
