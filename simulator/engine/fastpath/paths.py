"""A functional run of a recording follows its path a code block at a time, and makes no records.

A block's plan says which of its records need a look-up, and which are branches. Where a streak
would end, the block is expanded into records after all, and the core goes on from that one.
"""

import numpy as np

from simulator.compiler import (
    NONE,
    inlined,
    likely,
    outlined,
    popcount,
    shift_right,
    trailing_zeros,
    unlikely,
)
from simulator.engine.cache.state import request_for
from simulator.engine.chip import Chip, must_check_in
from simulator.engine.core.frontend import is_any_branch, note_branch
from simulator.engine.core.profiler import charged_elsewhere
from simulator.engine.core.state import Core, issue, now
from simulator.engine.fastpath.counting import (
    check_branch,
    finish_streak,
    hits_tlb,
    pass_unfiltered,
)
from simulator.engine.fastpath.filter import crossings_if_passing
from simulator.engine.fastpath.plans import MOST_PLANNED, Plan
from simulator.engine.fastpath.streak import CROSSING, LONGEST, count_tally
from simulator.plugins.paths import FIRST, LENGTH, TAKEN, expand
from simulator.plugins.replacement import FETCH, READ, WRITE
from simulator.records import BRANCH_NOT_TAKEN, BRANCH_TAKEN, STORE, is_fetch


@inlined
def has_path(core: Core) -> bool:
    path = core.path
    return path.loaded and core.filter.follows_paths and path.done < len(path.numbers)


@outlined
def follow_path(chip: Chip, core: Core, stop: int) -> None:
    """With no records left: pass as many code blocks as a streak could, and maybe expand one."""
    path, fetch_tally = core.path, core.filter.lanes[FETCH].tally
    # No block has more steps than records, and no step takes more than a cycle.
    room = min(stop - core.position, (chip.alarm - now(core)) // core.clock.period)
    room = 0 if must_check_in(chip) else min(room, LONGEST)
    steps = tally = passed = partial = 0
    pc, began = core.pc, path.done
    while path.done < len(path.numbers):
        plan = path.plans[path.numbers[path.done]]
        if unlikely(plan.length == 0):
            _make_plan(core, path.numbers[path.done])
        if unlikely(not 0 < plan.length <= room):
            break
        stopped, used, looked_up = _look_up(chip, core, plan)
        if unlikely(stopped != NONE):
            unseen = popcount(~plan.looked_up & (1 << stopped) - 1)
            passed, partial = stopped, looked_up + unseen * fetch_tally
            break
        _predict(chip, core, plan)
        tally += looked_up + (plan.length - popcount(plan.looked_up)) * fetch_tally
        steps, room, pc = steps + popcount(plan.fetches), room - plan.length, plan.last_pc
        path.done, path.used, plan.runs = path.done + 1, used, plan.runs + 1

    core.pc = pc
    if steps:
        count_tally(core, tally)
        if core.profiler.active:
            charged_elsewhere(chip, core, steps)
        issue(core, steps)
    if passed or path.done == began:
        _expand_next(core)
    if passed:
        finish_streak(chip, core, passed, partial)


@inlined
def _pc(core: Core, row: int) -> int:
    return core.path.code.address[np.uint64(row)]


@outlined
def _make_plan(core: Core, number: int) -> None:
    code, blocks, plan = core.path.code, core.path.blocks, core.path.plans[number]
    first, length = blocks[number, FIRST], blocks[number, LENGTH]
    plan.first, plan.length, plan.taken = first, NONE, blocks[number, TAKEN]
    if not (0 < length <= MOST_PLANNED and is_fetch(code.kind[first])):
        return
    shift, latest = min(core.filter.lanes[FETCH].line_shift, core.mmu.page_shift), NONE
    for row in range(first, first + length):
        kind, pc, bit = code.kind[row], _pc(core, row), 1 << row - first
        if kind > BRANCH_NOT_TAKEN:
            return
        if not is_fetch(kind):
            plan.looked_up |= bit
            continue
        begins, ends = shift_right(pc, shift), shift_right(pc + code.size[row] - 1, shift)
        plan.looked_up |= 0 if begins == ends == latest else bit
        plan.branches |= bit * core.front_end.predicts * is_any_branch(kind, code.instruction[row])
        plan.fetches, plan.last_pc = plan.fetches | bit, pc
        latest = begins if begins == ends else NONE
    plan.length = length


@inlined
def _look_up(chip: Chip, core: Core, plan: Plan) -> tuple[int, int, int]:
    """The record that could not pass, or NONE; then the addresses used, and the tally."""
    code, addresses = core.path.code, core.path.addresses
    kinds, sizes, first, fetches = code.kind, code.size, plan.first, plan.fetches
    bits, used, tally = plan.looked_up, core.path.used, 0
    while bits:
        offset = trailing_zeros(bits)
        row = np.uint64(first + offset)
        # Two inlined copies, each with its own TLB and cache.
        if fetches >> offset & 1:
            counted = _pass(
                chip, core, FETCH, first + offset, _pc(core, first + offset), sizes[row]
            )
        else:
            purpose = WRITE if kinds[row] == STORE else READ
            counted = _pass(
                chip, core, purpose, first + offset, addresses[np.uint64(used)], sizes[row]
            )
            used += 1
        if unlikely(counted == 0):
            return offset, used, tally
        bits, tally = bits & bits - 1, tally + counted
    return NONE, used, tally


@inlined
def _pass(chip: Chip, core: Core, purpose: int, row: int, address: int, size: int) -> int:
    """What a record adds to the tally, or 0 if it cannot pass."""
    hits = core.filter
    if unlikely(address == 0) or unlikely(not hits_tlb(core, purpose, address, False)):
        return 0
    crossings = crossings_if_passing(hits, hits.lanes[purpose], address, size)
    if likely(crossings != NONE):
        return hits.lanes[purpose].tally << (CROSSING * crossings)
    if purpose == FETCH:
        return _pass_fetch(chip, core, address, size)
    while not is_fetch(core.path.code.kind[row]):
        row -= 1
    core.pc = _pc(core, row)
    passed = pass_unfiltered(chip, core, request_for(purpose, address, size, 0), hits.takes_misses)
    return hits.lanes[purpose].tally * passed


@outlined
def _pass_fetch(chip: Chip, core: Core, pc: int, size: int) -> int:
    """It must hit, which arms the filter for the fetches after it that are not looked up.

    If the second of two lines then misses, the first is told of its hit again. That changes nothing
    in a cache that has a filter, so long as they are in different sets.
    """
    hits, lane, core.pc = core.filter, core.filter.lanes[FETCH], pc
    last_line = shift_right(pc + size - 1, lane.line_shift)
    crossings = last_line - shift_right(pc, lane.line_shift)
    if crossings and not (crossings == 1 and hits.splits and lane.mask):
        return 0
    for address in (pc, last_line << lane.line_shift):
        if not pass_unfiltered(chip, core, request_for(FETCH, address, 1, 0), False):
            return 0
        if not crossings:
            break
    return lane.tally << (CROSSING * crossings)


@inlined
def _predict(chip: Chip, core: Core, plan: Plan) -> None:
    """A branch is checked when the next fetch gives its target, which may be in the next block."""
    code, bits = core.path.code, plan.branches
    if likely(core.front_end.branch != 0):
        check_branch(chip, core, _pc(core, plan.first))
    while bits:
        offset = trailing_zeros(bits)
        row, later = plan.first + offset, plan.fetches >> offset + 1
        core.pc, bits = _pc(core, row), bits & bits - 1
        kind = BRANCH_TAKEN if plan.taken and not later else code.kind[np.uint64(row)]
        note_branch(core, kind, code.instruction[np.uint64(row)])
        if later:
            check_branch(chip, core, _pc(core, row + 1 + trailing_zeros(later)))


@inlined
def _expand_next(core: Core) -> None:
    path, records = core.path, core.records
    numbers, addresses = path.numbers[path.done : path.done + 1], path.addresses[path.used :]
    _, used, records.length = expand(path.code, path.blocks, numbers, addresses, path.expansion)
    path.done, path.used, records.cursor = path.done + 1, path.used + used, 0
