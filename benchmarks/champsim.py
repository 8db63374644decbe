"""A folder of ChampSim's traces, configurations and answers, which is kept outside the project."""

import json
from pathlib import Path
from typing import Any

import typer

from traces import open_trace, write_trace

FOLDER_VARIABLE = "ARCHSIM_CHAMPSIM_REFERENCE"
FOLDER_HELP = "A folder with NAME.champsimtrace.xz, configs/VARIANT.json and answers.json."
DEFAULT = "default"  # the variant that is ChampSim's stock machine


class Reference:
    def __init__(self, folder: Path, traces: str = "", variants: str = "") -> None:
        """`traces` and `variants` are comma lists, and an empty one chooses all."""
        if not (answers := folder / "answers.json").is_file():
            raise typer.BadParameter(f"{folder} has no answers.json")
        self.folder = folder.resolve()
        self._answers = json.loads(answers.read_text(encoding="utf-8"))
        self.warmup: int = self._answers["warmup"]
        self.length: int = self._answers["length"]
        known = self._answers["variants"]
        self.traces = _choose(traces, list(known[DEFAULT]["traces"]))
        # DPC-4's answers come from another simulator, with another base machine.
        chosen = _choose(variants, [name for name in known if not name.startswith("dpc4")])
        self.variants = list(dict.fromkeys([DEFAULT, *chosen]))

    def answer(self, trace: str, variant: str = DEFAULT) -> Any:
        """ChampSim's statistics, or None if it did not run that pair."""
        return self._answers["variants"][variant]["traces"].get(trace)

    def mixes_of(self, variant: str) -> list[list[str]]:
        """Those that ChampSim ran, and whose traces have all been chosen."""
        mixes = [list(programs) for own, programs in self.mixes() if own == variant]
        return [mix for mix in mixes if {*mix} <= {*self.traces}]

    def config(self, variant: str = DEFAULT) -> Path:
        return self.folder / "configs" / f"{variant}.json"

    def packed(self, trace: str) -> Path:
        return self.folder / f"{trace}.champsimtrace.xz"

    def store(self, trace: str, scratch: Path) -> Path:
        write_trace(open_trace(self.packed(trace)), path := scratch / f"{trace}.champsim.h5")
        return path

    def mixes(self) -> dict[tuple[str, tuple[str, ...]], list[float]]:
        """Each core's IPC, by variant and programs."""
        return {
            (variant, tuple(name.split("+"))): ipcs
            for variant, mixes in self._answers["mixes"].items()
            for name, ipcs in mixes.items()
        }


def _choose(names: str, known: list[str]) -> list[str]:
    chosen = list(dict.fromkeys(names.split(","))) if names else known
    if unknown := [name for name in chosen if name not in known]:
        raise typer.BadParameter(f"{', '.join(unknown)} is not among {', '.join(known)}")
    return chosen
