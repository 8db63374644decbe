"""All of a run's mutable state. A deep copy of the chip is a fork of the run."""

from typing import Final

import numpy as np

from simulator.compiler import Fixed, Struct, Vector, compiled, inlined
from simulator.engine.cache import Cache, Request
from simulator.engine.clock import NEVER
from simulator.engine.core import Core
from simulator.engine.directory import Directory
from simulator.engine.log import Log, next_row
from simulator.engine.protocol import Protocol
from simulator.engine.queue import Queue, last_time_first, push
from simulator.engine.skipper import Skipper
from simulator.engine.sync import Sync
from simulator.engine.tags import NONE
from simulator.engine.timeline import Timeline

# Why a core's turn was interrupted. The engine deals with the first three itself.
PROCEED, YIELDED, BLOCKED = range(3)
NEEDS_RECORDS, NEEDS_TURNS, CHECK_IN, EXHAUSTED, AT_STOP, AT_PAUSE, AT_REST = range(3, 10)

LONGEST_RUN = 2**61  # 2,300 seconds; much later times would be taken for pending ones
MOST_EFFORT = 2**18
STRICT_LEADS = 4  # how long strict order lasts, in leads


class Chip(Struct):
    cores: tuple[Core, ...]
    first_cores: Vector[np.int64]  # of each program
    timed: Fixed[bool]
    timeline: Timeline
    protocol: Protocol
    directory: Directory
    directory_cycles: Final[int]
    message_cycles: Final[int]
    coherence_counts: Vector[np.int64]  # by core and what is counted; see `coherence.py`
    most_backlog: Final[int]  # DRAM requests not yet admitted, before cores are held back
    log: Log
    sync: Sync
    skipper: Skipper

    queue: Queue
    restarting: bool = True  # queue every stopped core that is not finishing
    flushed: bool = False  # DRAM has been told to issue the writes that it was holding
    running: int = NONE  # the core whose turn it is
    full_lead: Final[int]  # as a time
    lead: int = 0  # what the running core may use
    strict_until: int  # no lead before this, while threads are finding new lines to contend for
    pause: int = NEVER  # return to Python once every core has reached this time
    horizon: int = NEVER  # up to this time, the running core comes before everything else
    alarm: int = NEVER  # past this, the running core must yield or pause

    effort: int = 0  # roughly, lines looked up since Python last had a chance to see Ctrl-C

    ordered: bool = False  # turns follow a recorded order, not time
    turn_cores: Vector[np.int64]
    turn_steps: Vector[np.int64]
    next_turn: int = 0


@inlined
def next_dram_event(chip: Chip) -> int:
    return chip.timeline.dram.next_event if chip.timeline.has_dram else NEVER


@inlined
def look_ahead(chip: Chip) -> None:
    """Work out how far the running core may go. Needed after anything that adds an event."""
    dram_time = next_dram_event(chip)
    chip.horizon = min(last_time_first(chip.queue, chip.running), dram_time - (dram_time != NEVER))
    chip.lead = chip.full_lead if chip.horizon >= chip.strict_until else 0
    chip.alarm = min(chip.horizon, LONGEST_RUN) + chip.lead
    if chip.horizon >= chip.pause:
        chip.alarm = min(chip.alarm, chip.pause - 1)


@compiled
def wake(chip: Chip, core: Core, time: int) -> None:
    """Give a blocked or stopped core a turn at a time."""
    core.stopped = False
    push(chip.queue, core.number, time)
    look_ahead(chip)


@compiled
def log_event(chip: Chip, cache: Cache, event: int, request: Request) -> None:
    core, row = chip.cores[cache.core], next_row(chip.log)
    row.event, row.level, row.core = event, cache.level, core.number
    row.position, row.cycle, row.pc = core.position, core.cycle, core.pc
    row.kind, row.address, row.size, row.latency = request.kind, request.address, request.size, 0
