"""The settings of branch prediction, which are among a core's."""

from typing import Literal

from simulator.settings.groups import Settings, setting


class BranchSettings(Settings):
    branch_predictor: Literal["perfect", "bimodal", "gshare"] = setting(
        "perfect", "Used where the source marks branches"
    )
    predictor_entries: int = setting(16384, "Two-bit counters in the predictor", ge=1, le=2**24)
    history_bits: int = setting(14, "Outcomes that gshare remembers", ge=1, le=32)
    misprediction_penalty: int = setting(12, "Cycles to refill the pipeline", ge=0, le=1000)
    redirect_penalty: int = setting(
        4, "The same, where the decoder finds a direct branch's target wrong", ge=0, le=1000
    )

    def unused(self) -> dict[str, str]:
        unused: dict[str, str] = {}
        if self.branch_predictor != "gshare":
            unused["history_bits"] = "the branch predictor is not gshare"
        if self.branch_predictor == "perfect":
            keys = ["predictor_entries", "misprediction_penalty", "redirect_penalty"]
            unused |= dict.fromkeys(keys, "the branch predictor is perfect")
        return unused
