"""Two-bit counters, indexed by the PC XOR the global history (McFarling, WRL TN-36, 1993)."""

from typing import TYPE_CHECKING, ClassVar

from policies.branch.bimodal import Bimodal
from simulator.plugins import Branch, register, setting


class Gshare(Bimodal):
    """Bimodal, with a counter for each pattern of the latest outcomes."""

    pc_slices: int = setting(1, "Slices of the PC, history_bits apart, in the index", ge=1, le=8)

    core_settings: ClassVar[tuple[str, ...]] = ("predictor_entries", "history_bits")
    if TYPE_CHECKING:
        history_bits: ClassVar[int]

    history = register(bits=lambda self: self.history_bits)

    def key(self, pc: int) -> int:
        key = pc ^ self.history
        for _ in range(1, self.pc_slices):
            pc >>= self.history_bits
            key ^= pc
        return key

    def on_outcome(self, branch: Branch) -> None:
        self.count(branch.taken)
        self.history = (self.history << 1 | branch.taken) & ((1 << self.history_bits) - 1)
