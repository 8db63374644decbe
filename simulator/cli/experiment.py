"""Joins experiments to the traces and workloads that they name."""

from simulator.cli.sources import is_workload, open_sources
from simulator.plugins.source import Source
from simulator.sweeps.experiment import BaseExperiment
from simulator.sweeps.grid import Function
from traces.opening import is_sample


class Experiment(BaseExperiment):
    """A whole sweep in words, from a TOML file or from the command line."""

    @staticmethod
    def _is_name(word: str) -> bool:
        return is_workload(word) or is_sample(word)

    def _open(self, words: list[str]) -> list[Source]:
        return open_sources(words, self.format, {}, columns=self.columns, filtered=self.filtered)

    def _sampler(self) -> Function:
        from simulator.cli.sampled import Sampled

        return Sampled()
