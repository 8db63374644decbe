"""The contract for branch predictors."""

from typing import Any, ClassVar

from simulator.compiler import Struct
from simulator.compiler.checking import python_hook
from simulator.compiler.hooks import Event, Hook, compile_hook, whole_number
from simulator.errors import PolicyError
from simulator.plugins.policy import CompiledPolicy


class Branch(Event):
    """What a predictor is told of a branch, once it has made its prediction."""

    pc: int = 0  # virtual
    kind: int = 0  # a BranchKind
    taken: bool = False
    target: int = 0  # 0 if it was not taken, or the source does not say
    predicted: bool = False  # `predict` was asked about it


class BranchPredictor(CompiledPolicy):
    """Predicts the directions of one core's branches, in program order."""

    role = "predictor"

    # Keys of `[core]` that its methods read as fields of `self`. The machine refuses the others.
    core_settings: ClassVar[tuple[str, ...]] = ()

    def predict(self, pc: int) -> bool:
        """Whether the branch will be taken. Only the PC is passed, so it cannot see the answer."""
        raise NotImplementedError

    def on_outcome(self, branch: Branch) -> None:
        """Follows each `predict` of a branch, before the next."""

    def on_jump(self, branch: Branch) -> None:
        """A jump, call or return, which needed no prediction but may belong in a history."""


def _predict_and_learn(policy: Any, branch: Branch) -> int:
    if not branch.predicted:
        policy.on_jump(branch)
        return 1
    guess = whole_number(policy.predict(branch.pc))
    if branch.kind:  # ChampSim also asks about instructions that are not branches
        policy.on_outcome(branch)
    return guess


def follows_jumps(policy: BranchPredictor) -> bool:
    return type(policy).on_jump is not BranchPredictor.on_jump


def predictor_hook(policy: BranchPredictor, running: Struct, checking: bool) -> Hook:
    if type(policy).predict is BranchPredictor.predict:
        raise PolicyError(f"{type(policy).__name__} needs a method predict(self, pc)")
    return (python_hook if checking else compile_hook)(_predict_and_learn, running, Branch)
