import numpy as np

from simulator.plugins import Block

EXIT = "mov eax, 60; xor edi, edi; syscall"
# 1 + 4 * count + 3 instructions
LOOP = "mov ecx, {count}; again: push rcx; pop rax; dec ecx; jnz again;" + EXIT


def whole(source, start=0):
    blocks = [block.columns() for block in source.blocks(0, start)]
    return Block(**{name: np.concatenate([each[name] for each in blocks]) for name in blocks[0]})


def assert_same(left, right):
    np.testing.assert_equal(left.columns(), right.columns())


def instructions(source):
    return sum(block.total_steps(source.traits) for block in source.blocks())
