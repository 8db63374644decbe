"""Expected values are from Intel's manual."""

import pytest

from simulator.plugins import BRANCH_SHIFT, FENCE, FLAGS, MOVES_STACK, BranchKind, Operation

Decoder = pytest.importorskip("traces.recording.x86").Decoder

RDI, RSI, RBP, RSP, RBX, RDX, RCX, RAX = range(3, 11)
XMM0, XMM1, XMM2 = range(32, 35)


def branch(kind):
    return kind << BRANCH_SHIFT


INDIRECT_CALL = branch(BranchKind.INDIRECT_CALL) | MOVES_STACK
# Encoding; registers read, written, and in a load's address; the `instruction` column.
CASES = {
    "add rax, [rbx+rcx*8]": ("480304cb", {RAX, RBX, RCX}, {RAX, FLAGS}, {RBX, RCX}, 0),
    "add rax, [rbx+rdx*8]": ("480304d3", {RAX, RBX, RDX}, {RAX, FLAGS}, {RBX, RDX}, 0),
    "mov [rdi], rsi": ("488937", {RDI, RSI}, set(), set(), 0),
    "mov eax, [rip]": ("8b0500000000", set(), {RAX}, set(), 0),
    "lea rax, [rbx+rcx]": ("488d040b", {RBX, RCX}, {RAX}, set(), 0),
    "xor eax, eax": ("31c0", set(), {RAX, FLAGS}, set(), 0),
    "xor eax, ebx": ("31d8", {RAX, RBX}, {RAX, FLAGS}, set(), 0),
    "pxor xmm0, xmm0": ("660fefc0", set(), {XMM0}, set(), 0),
    "cmove rax, rbx": ("480f44c3", {RAX, RBX, FLAGS}, {RAX}, set(), 0),
    "mov al, bl": ("88d8", {RAX, RBX}, {RAX}, set(), 0),
    "nop [rax+rax]": ("0f1f0400", set(), set(), set(), 0),
    "rep movsb": ("f3a4", {RSI, RDI, RCX}, {RSI, RDI, RCX}, {RSI}, 0),
    "pop rbp": ("5d", {RSP}, {RSP, RBP}, {RSP}, MOVES_STACK),
    "imul rax, rbx": ("480fafc3", {RAX, RBX}, {RAX, FLAGS}, set(), Operation.MULTIPLY),
    "div rbx": ("48f7f3", {RAX, RDX, RBX}, {RAX, RDX, FLAGS}, set(), Operation.DIVIDE),
    "vfmadd231ps": ("c4e275b8c2", {XMM0, XMM1, XMM2}, {XMM0}, set(), Operation.FLOAT),
    "divsd xmm0, xmm1": ("f20f5ec1", {XMM0, XMM1}, {XMM0}, set(), Operation.FLOAT_DIVIDE),
    "jne": ("7500", {FLAGS}, set(), set(), branch(BranchKind.CONDITIONAL)),
    "jmp": ("eb00", set(), set(), set(), branch(BranchKind.JUMP)),
    "jmp rax": ("ffe0", {RAX}, set(), set(), branch(BranchKind.INDIRECT_JUMP)),
    "call": ("e800000000", {RSP}, {RSP}, set(), branch(BranchKind.CALL) | MOVES_STACK),
    "call [rax]": ("ff10", {RAX, RSP}, {RSP}, {RAX}, INDIRECT_CALL),
    "ret": ("c3", {RSP}, {RSP}, {RSP}, branch(BranchKind.RETURN) | MOVES_STACK),
    "add [rbx], eax": ("0103", {RAX, RBX}, {FLAGS}, {RBX}, 0),
    "lock add [rbx], eax": ("f00103", {RAX, RBX}, {FLAGS}, {RBX}, FENCE),
    "xchg [rbx], eax": ("8703", {RAX, RBX}, {RAX}, {RBX}, FENCE),
    "xchg ebx, ecx": ("87cb", {RBX, RCX}, {RBX, RCX}, set(), 0),
    "mfence": ("0faef0", set(), set(), set(), FENCE),
    "syscall": ("0f05", set(), set(), set(), 0),
}  # fmt: skip


def test_registers_classes_and_branches():
    decode = Decoder()  # one for all, so that similar instructions must be told apart
    for name, (encoding, *expected) in CASES.items():
        registers, instruction, addressing = decode(bytes.fromhex(encoding))
        fields = registers % 2**32, registers >> 32, addressing
        found = [set(field.to_bytes(4, "little")) - {0} for field in fields]
        assert [*found, instruction] == expected, name
