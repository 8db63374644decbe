"""An x86-64 instruction's registers, class and kind of branch, from its bytes."""

import functools
import operator
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import iced_x86 as iced
from iced_x86 import FlowControl, Mnemonic, OpAccess, Register, RflagsBits

from simulator.plugins import BRANCH_SHIFT, FENCE, FLAGS, MOVES_STACK, BranchKind, Operation

# In the order of ChampSim's traces, where the stack pointer is 6.
_GENERAL = "RDI RSI RBP RSP RBX RDX RCX RAX R8 R9 R10 R11 R12 R13 R14 R15"
_NUMBERS: dict[Any, int] = {
    **{getattr(Register, name): 3 + n for n, name in enumerate(_GENERAL.split())},
    **{getattr(Register, f"ZMM{n}"): 32 + n for n in range(32)},
    **{getattr(Register, f"MM{n}"): 64 + n for n in range(8)},
    **{getattr(Register, f"ST{n}"): 72 for n in range(8)},  # a stack, so its names are not places
}
_ARITHMETIC_FLAGS = sum(getattr(RflagsBits, name) for name in ("OF", "SF", "ZF", "AF", "CF", "PF"))
_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_BRANCHES = {
    FlowControl.CONDITIONAL_BRANCH: BranchKind.CONDITIONAL,
    FlowControl.UNCONDITIONAL_BRANCH: BranchKind.JUMP,
    FlowControl.INDIRECT_BRANCH: BranchKind.INDIRECT_JUMP,
    FlowControl.CALL: BranchKind.CALL,
    FlowControl.INDIRECT_CALL: BranchKind.INDIRECT_CALL,
    FlowControl.RETURN: BranchKind.RETURN,
}
# The first pattern that matches the whole mnemonic decides. Moves, shuffles and logic are integer.
_CLASSES = {
    Operation.DIVIDE: r"I?DIV",
    Operation.MULTIPLY: r"I?MUL|MULX|V?P(MUL|MADD|CLMUL).*",
    Operation.FLOAT_DIVIDE: r"V?(DIV|SQRT)[SP][SD]|FI?DIVR?P?|FSQRT|FPREM1?",
    Operation.FLOAT: (
        r"V?(H?ADD|H?SUB|ADDSUB|MUL|MIN|MAX|ROUND|RCP|RSQRT|DP|CMP|U?COMI)[SP][SD]|V?CVT.*"
        r"|VFN?M(ADD|SUB).*|FI?(ADD|SUBR?|MUL)P?|F[UI]?COMI?P*|FILD|FISTT?P?|FRNDINT|FSCALE"
        r"|FSIN|FCOS|FSINCOS|FPA?TAN|F2XM1|FYL2X(P1)?"
    ),
}
_MNEMONICS = {value: name for name, value in vars(Mnemonic).items() if name.isupper()}
_shape = operator.attrgetter(
    "code", "op0_register", "op1_register", "op2_register", "op3_register",
    "memory_base", "memory_index", "has_rep_prefix", "has_repne_prefix", "has_lock_prefix",
)  # fmt: skip
_SLOTS = 4  # for registers read, and as many for those written


class Decoded(NamedTuple):
    """Values for the columns of an instruction's records."""

    registers: int
    instruction: int
    address_registers: int  # for its loads


@functools.cache
def _operation(mnemonic: Any) -> Operation:
    name = _MNEMONICS[mnemonic]
    matching = (each for each, pattern in _CLASSES.items() if re.fullmatch(pattern, name))
    return next(matching, Operation.INTEGER)


@functools.cache
def _register(register: Any) -> tuple[int, bool]:
    """Its number, or 0 if it carries no dependences; and whether a write keeps the other bytes."""
    info = iced.RegisterInfo(register)
    return _NUMBERS.get(info.full_register, 0), info.size < 4


def _pack(numbers: Iterable[int]) -> int:
    distinct = bytes(dict.fromkeys(numbers)).replace(b"\0", b"")
    return int.from_bytes(distinct[:_SLOTS], "little")


class Decoder:
    """Instructions that differ only in their constants are analysed once."""

    def __init__(self) -> None:
        self._factory = iced.InstructionInfoFactory()
        self._known: dict[tuple[Any, ...], Decoded] = {}

    def __call__(self, encoding: bytes) -> Decoded:
        instruction = iced.Decoder(64, encoding).decode()
        shape = _shape(instruction)
        return self._known.get(shape) or self._known.setdefault(shape, self._analyse(instruction))

    def _analyse(self, instruction: iced.Instruction) -> Decoded:
        mnemonic = instruction.mnemonic
        if mnemonic in (Mnemonic.VZEROUPPER, Mnemonic.SYSCALL):  # no dependences, and no call
            return Decoded(0, 0, 0)
        info = self._factory.info(instruction)
        reads = [FLAGS] if instruction.rflags_read & _ARITHMETIC_FLAGS else []
        writes = []
        for used in info.used_registers():
            (number, partial), access = _register(used.register), used.access
            if access in _WRITES:
                writes.append(number)
            # A write that may not happen, or is of a part, needs the old value.
            if access in _READS or access == OpAccess.COND_WRITE or (partial and access in _WRITES):
                reads.append(number)
        if instruction.rflags_modified & _ARITHMETIC_FLAGS:
            writes.append(FLAGS)
        addressing = [
            _register(register)[0]
            for memory in info.used_memory()
            if memory.access in _READS
            for register in (memory.base, memory.index)
        ]
        branch = _BRANCHES.get(instruction.flow_control, BranchKind.NONE)
        moves_stack = MOVES_STACK if instruction.stack_pointer_increment else 0
        locks = instruction.has_lock_prefix or (mnemonic == Mnemonic.XCHG and bool(addressing))
        fence = FENCE if locks or mnemonic == Mnemonic.MFENCE else 0
        return Decoded(
            _pack(reads) | _pack(writes) << 8 * _SLOTS,
            _operation(mnemonic) | branch << BRANCH_SHIFT | moves_stack | fence,
            _pack(addressing),
        )
