"""Branch prediction: a plug-in gives directions; a BTB, a return stack and a table give targets.

Each branch is predicted and learnt at once, in program order, so timing changes no prediction.
"""

from typing import Final

import numpy as np

from simulator.compiler import (
    ABSENT,
    NONE,
    Inside,
    Struct,
    Vector,
    call_hook,
    inlined,
    likely,
    remainder,
    shift_right,
    unlikely,
)
from simulator.compiler.hooks import Hook
from simulator.engine.lru import LruTable, build_lru, recall, remember
from simulator.errors import PolicyError
from simulator.machine.branches import PREDICTOR_SIZES
from simulator.machine.core import CoreSettings
from simulator.plugins.branches import Branch, follows_jumps, predictor_hook
from simulator.plugins.policy import Starter, mix
from simulator.records import BranchKind

# How a prediction turns out. The decoder can put a WRONG_TARGET right; the rest must execute.
RIGHT, WRONG_TARGET, WRONG = range(3)

CONDITIONAL, JUMP, INDIRECT_JUMP, CALL, INDIRECT_CALL, RETURN = map(int, list(BranchKind)[1:])

KIND_BITS, KIND_MASK = 3, 7  # a BTB entry has its kind below its target
LONGEST_CALL = 15  # bytes, as of any x86 instruction
# ChampSim's table of call lengths: its size, its first guess, and the most that it believes.
LEARNED_LENGTHS, FIRST_LENGTH, LONGEST_LEARNED = 1024, 4, 10


class ReturnStack(Struct):
    """A ring of the PCs of calls, so a deep chain overwrites its oldest."""

    calls: Vector[np.int64]
    learns_lengths: Final[bool]
    lengths: Vector[np.uint8]
    top: int = 0
    depth: int = 0


class IndirectTargets(Struct):
    by_path: Final[bool]
    targets: Vector[np.int64]
    tags: Vector[np.int64]
    outcome_mask: Final[int]
    outcomes: int = 0  # of the latest conditional branches, a bit each
    path: int = 0  # the targets of the latest eight taken branches, hashed to a byte each


class Predictor(Struct):
    direction: Hook
    branch: Inside[Branch]
    predicts_jumps: Final[bool]  # the plug-in treats them as conditional branches that were taken
    tells_jumps: Final[bool]
    sees_instructions: Final[bool]  # if so, `pass_instruction` is to be called for all the others
    has_targets: Final[bool]
    keys_by_word: Final[bool]
    btb: Inside[LruTable]
    returns: Inside[ReturnStack]
    indirect: Inside[IndirectTargets]
    wrong_by_kind: Vector[np.int64]
    branches: int = 0  # conditional ones
    mispredictions: int = 0  # of every kind
    redirects: int = 0  # those that were a WRONG_TARGET

    def hooks(self) -> list[Hook]:
        return [] if self.direction is ABSENT else [self.direction]


def build_predictor(
    settings: CoreSettings, targets: bool, seed: int, starter: Starter | None = None
) -> Predictor:
    """Cores that share a `starter` read a user's file once between them."""
    direction = ABSENT
    predicts_jumps = tells_jumps = settings.predicted_branches != "conditional"
    if settings.branch_predictor == "perfect":
        targets = False
    else:
        starter = starter or Starter(settings.branch_predictor.current())
        policy = starter.policy
        if not {*policy.core_settings} <= {*PREDICTOR_SIZES}:
            raise PolicyError(f"{type(policy).__name__}.core_settings may name {PREDICTOR_SIZES}")
        sizes = {key: getattr(settings, key) for key in policy.core_settings}
        direction = predictor_hook(policy, starter.start(seed, **sizes), settings.checking)
        tells_jumps |= follows_jumps(policy)
    return Predictor(
        direction=direction,
        branch=Branch(),
        predicts_jumps=predicts_jumps,
        sees_instructions=targets and settings.predicted_branches == "instructions",
        tells_jumps=tells_jumps,
        has_targets=targets,
        keys_by_word=settings.btb_key == "word",
        btb=build_lru(settings.btb_entries, settings.btb_ways) if targets else ABSENT,
        returns=_build_returns(settings) if targets else ABSENT,
        indirect=_build_indirect(settings) if targets else ABSENT,
        wrong_by_kind=np.zeros(KIND_MASK + 1, np.int64),
    )


def _build_returns(settings: CoreSettings) -> ReturnStack:
    return ReturnStack(
        calls=np.zeros(settings.return_stack, np.int64),
        learns_lengths=settings.call_lengths == "learned",
        lengths=np.full(LEARNED_LENGTHS, FIRST_LENGTH, np.uint8),
    )


def _build_indirect(settings: CoreSettings) -> IndirectTargets:
    entries = settings.indirect_entries
    return IndirectTargets(
        by_path=settings.indirect_history == "path",
        targets=np.zeros(entries, np.int64),
        tags=np.zeros(entries, np.int64),
        outcome_mask=2 ** (entries.bit_length() - 1) - 1,
    )


@inlined
def predict(predictor: Predictor, pc: int, kind: int, taken: bool, following: int) -> int:
    """Predict a branch, and then learn its outcome. `following` is the next PC, or 0 if unknown."""
    conditional = kind == CONDITIONAL
    if not (conditional or predictor.has_targets):
        return RIGHT
    taken = taken or not conditional
    guess = True
    if conditional or predictor.tells_jumps:
        branch = predictor.branch
        branch.pc, branch.kind, branch.taken = pc, kind, taken
        branch.target = following * taken * predictor.has_targets
        branch.predicted = conditional or predictor.predicts_jumps
        guess = call_hook(predictor.direction, branch) != 0
    if predictor.has_targets and likely(following != 0):
        outcome = _follow(predictor, pc, kind, taken, following, guess)
    else:
        outcome = WRONG * (conditional & (guess != taken))
    # As arithmetic, since the host cannot predict what the model could not.
    predictor.branches += conditional
    predictor.mispredictions += outcome != RIGHT
    predictor.wrong_by_kind[kind] += outcome != RIGHT
    predictor.redirects += outcome == WRONG_TARGET
    return outcome


@inlined
def pass_instruction(predictor: Predictor, pc: int) -> None:
    """Ask about an instruction that is not a branch, which spoils a speculative history."""
    branch = predictor.branch
    branch.pc, branch.kind, branch.predicted = pc, BranchKind.NONE.value, True
    call_hook(predictor.direction, branch)


@inlined
def _follow(
    predictor: Predictor, pc: int, kind: int, taken: bool, following: int, guess: bool
) -> int:
    """Fetch knows of a branch only what the BTB holds: its kind and its last target."""
    word = shift_right(pc, 2)
    key = word if predictor.keys_by_word else pc ^ word  # which spreads aligned code over all sets
    btb, indirect = predictor.btb, predictor.indirect
    place = recall(btb, key)
    entry = btb.values[place] if place != NONE else 0
    believed, latest = entry & KIND_MASK, following << KIND_BITS | kind
    found = (entry ^ latest) & ~KIND_MASK == 0
    if unlikely((kind > CONDITIONAL) | (believed > CONDITIONAL)):
        guess |= believed > CONDITIONAL
        found = _follow_jump(predictor, pc, kind, believed, following, found)
    if likely(place != NONE):
        btb.values[place] = latest if taken else entry
    elif taken:
        remember(btb, key, latest)
    if indirect.by_path:
        path = indirect.path << 8 | (following ^ following >> 8) & 255
        indirect.path = path if taken else indirect.path
    elif kind == CONDITIONAL:
        indirect.outcomes = indirect.outcomes << 1 | taken
    if kind == CONDITIONAL:
        return WRONG if guess != taken else WRONG_TARGET * (taken & (not found))
    if guess and found:
        return RIGHT
    return WRONG_TARGET if (kind == JUMP) | (kind == CALL) else WRONG


@inlined
def _is_indirect(kind: int) -> bool:
    return (kind == INDIRECT_JUMP) | (kind == INDIRECT_CALL)


@inlined
def _follow_jump(
    predictor: Predictor, pc: int, kind: int, believed: int, following: int, repeats: bool
) -> bool:
    """Whether the target was found. The believed kind picks the source, and the true kind trains.

    `repeats` says that the BTB's own target is right.
    """
    found, stack = repeats, predictor.returns
    if _is_indirect(kind) or _is_indirect(believed):
        listed = _indirect(predictor.indirect, pc, following, repeats, _is_indirect(kind))
        found = listed if _is_indirect(believed) else found
    if believed == RETURN:
        found = _returns_to(stack, following)
    if kind == RETURN:
        _pop(stack, following)
    elif (kind == CALL) | (kind == INDIRECT_CALL):
        stack.top = stack.top + 1 if stack.top + 1 < len(stack.calls) else 0
        stack.calls[stack.top] = pc
        stack.depth = min(stack.depth + 1, len(stack.calls))
    return found


@inlined
def _indirect(table: IndirectTargets, pc: int, following: int, repeats: bool, learns: bool) -> bool:
    if table.by_path:
        tag = mix(pc + mix(table.path))
        index = remainder(tag, len(table.targets))
        hit = table.tags[index] == tag
    else:
        tag, hit = 0, True
        key = shift_right(pc, 2) ^ table.outcomes & table.outcome_mask
        index = remainder(key, len(table.targets))
    found = table.targets[index] == following if hit else repeats
    if learns and not found:  # so a jump with one target takes no tagged entry after its first
        table.tags[index], table.targets[index] = tag, following
    return found


@inlined
def _returns_to(stack: ReturnStack, following: int) -> bool:
    if stack.depth == 0:
        return False
    call = stack.calls[stack.top]
    if stack.learns_lengths:
        return following - call == stack.lengths[call & (LEARNED_LENGTHS - 1)]
    # Not every trace has lengths, so any that an instruction can have is taken as the call's.
    return 0 < following - call <= LONGEST_CALL


@inlined
def _pop(stack: ReturnStack, following: int) -> None:
    if stack.depth == 0:
        return
    call = stack.calls[stack.top]
    stack.top = (stack.top if stack.top else len(stack.calls)) - 1
    stack.depth -= 1
    if stack.learns_lengths and 0 <= abs(following - call) <= LONGEST_LEARNED:
        stack.lengths[call & (LEARNED_LENGTHS - 1)] = abs(following - call)
