"""The contracts for policies and sources, and look-up by name."""

from simulator.machine.settings import Settings, section, setting
from simulator.machine.units import Bytes, Count, Duration, Hertz
from simulator.plugins.lookup import look_up, registered
from simulator.plugins.policy import Choice, ChoiceOf, Policy, choose, per_line, per_set, table
from simulator.plugins.prefetcher import Lookup, Prefetcher
from simulator.plugins.replacement import (
    BYPASS,
    FETCH,
    PREFETCH,
    READ,
    WRITE,
    WRITEBACK,
    Access,
    Replacement,
)
from simulator.plugins.runner import PolicyRunner, run_hit, run_place
from simulator.plugins.source import Block, Kind, Operation, Source, Traits, Turns, skip_steps

__all__ = [
    "BYPASS",
    "FETCH",
    "PREFETCH",
    "READ",
    "WRITE",
    "WRITEBACK",
    "Access",
    "Block",
    "Bytes",
    "Choice",
    "ChoiceOf",
    "Count",
    "Duration",
    "Hertz",
    "Kind",
    "Lookup",
    "Operation",
    "Policy",
    "PolicyRunner",
    "Prefetcher",
    "Replacement",
    "Settings",
    "Source",
    "Traits",
    "Turns",
    "choose",
    "look_up",
    "per_line",
    "per_set",
    "registered",
    "run_hit",
    "run_place",
    "section",
    "setting",
    "skip_steps",
    "table",
]
