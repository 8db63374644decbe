"""The settings of branch prediction, which are among a core's."""

from typing import Annotated, Any, Literal, Self

import pydantic

from simulator.plugins.policy import Choice, ChoiceOf
from simulator.settings.groups import Settings, setting

PENALTIES = ("misprediction_penalty", "redirect_penalty")
PREDICTOR_SIZES = ("predictor_entries", "history_bits")


class BranchSettings(Settings):
    branch_predictor: Annotated[Choice, ChoiceOf("predictor")] = setting(
        "perfect", "Predicts directions, where the source marks branches", validate_default=True
    )
    predictor_entries: int = setting(16384, "Two-bit counters in bimodal or gshare", ge=1, le=2**24)
    history_bits: int = setting(14, "Outcomes that gshare remembers", ge=1, le=32)
    predicted_branches: Literal["conditional", "all", "instructions"] = setting(
        "conditional", "The kinds that train the predictor; or all, and it is asked at every PC"
    )
    checking: bool = setting(False, "Run the predictor as plain Python, for print and debuggers")
    btb_entries: int = setting(8192, "Taken branches in the branch target buffer", ge=1, le=2**20)
    btb_ways: int = setting(8, "Its associativity", ge=1, le=1024)
    btb_key: Literal["address", "word"] = setting(
        "address", "Each branch has its own entry, or those in the same four bytes share one"
    )
    return_stack: int = setting(32, "Calls that the return stack holds", ge=1, le=4096)
    call_lengths: Literal["known", "learned"] = setting(
        "known", "The return stack knows a call's length, or learns it from earlier returns"
    )
    indirect_entries: int = setting(4096, "Targets of indirect jumps and calls", ge=1, le=2**20)
    indirect_history: Literal["path", "outcomes"] = setting(
        "path", "They are tagged and found by recent targets, or untagged and by recent directions"
    )
    misprediction_penalty: int = setting(12, "Cycles to refill the pipeline", ge=0, le=1000)
    redirect_penalty: int = setting(
        4, "The same, where the decoder finds a direct branch's target wrong", ge=0, le=1000
    )

    @pydantic.model_validator(mode="after")
    def _check_btb(self) -> Self:
        if self.btb_entries % self.btb_ways:
            raise ValueError("btb_entries must be a multiple of btb_ways")
        return self

    def prediction(self) -> dict[str, Any]:
        """The settings that a warmed predictor's state depends on."""
        keys = [key for key in BranchSettings.model_fields if key not in PENALTIES]
        return {key: getattr(self, key) for key in keys}

    def unused(self) -> dict[str, str]:
        predictor = self.branch_predictor
        if predictor == "perfect":
            keys = [key for key in BranchSettings.model_fields if key != "branch_predictor"]
        else:
            keys = [key for key in PREDICTOR_SIZES if key not in predictor.policy.core_settings]
        unused = dict.fromkeys(keys, f"the branch predictor is {predictor}")
        if "history_bits" in unused:
            unused["history_bits"] = "the branch predictor is not gshare"
        return unused


def _with_basic_btb(name: str, own: dict[str, int], **core: int | str) -> dict[str, Any]:
    settings: dict[str, Any] = {"branch_predictor": name, "predicted_branches": "all", **core}
    settings |= {f"branch_predictor.{key}": value for key, value in own.items()}
    settings |= {"btb_entries": 8192, "btb_ways": 8, "btb_key": "word"}
    settings |= {"return_stack": 64, "call_lengths": "learned"}
    settings |= {"indirect_entries": 4096, "indirect_history": "outcomes"}
    return {f"core.{key}": value for key, value in settings.items()}


# The changes that give each of ChampSim's predictors, by its name there.
CHAMPSIM_PREDICTORS: dict[str, dict[str, Any]] = {
    "bimodal": _with_basic_btb("bimodal", {"initial": 0}, predictor_entries=16381),
    "gshare": _with_basic_btb(
        "gshare",
        {"initial": 0, "taken_from": 1, "pc_slices": 3},
        predictor_entries=16384,
        history_bits=14,
    ),
    "perceptron": _with_basic_btb(
        "perceptron", {"entries": 163, "history": 24}, predicted_branches="instructions"
    ),
    "hashed_perceptron": _with_basic_btb("hashed-perceptron", {"taken_from": 1}),
}
