"""The contracts for policies and sources, and look-up by name."""

from simulator.machine.settings import Settings, section, setting
from simulator.machine.units import Bytes, Count, Duration, Hertz
from simulator.plugins.governor import (
    Activity,
    DomainState,
    Frequencies,
    Governor,
    Interval,
    Period,
)
from simulator.plugins.lookup import look_up, registered
from simulator.plugins.policy import Choice, ChoiceOf, Policy, choose
from simulator.plugins.prefetcher import Lookup, Prefetcher
from simulator.plugins.replacement import (
    BYPASS,
    FETCH,
    NEVER,
    PREFETCH,
    READ,
    WRITE,
    WRITEBACK,
    Access,
    Oracle,
    Replacement,
)
from simulator.plugins.runner import PolicyRunner, run_hit, run_place
from simulator.plugins.skipping import MarkedLoad, Skipping
from simulator.plugins.source import Block, Kind, Operation, Source, Traits, Turns, skip_steps
from simulator.plugins.state import counter, per_line, per_set, register, table

__all__ = [
    "BYPASS",
    "FETCH",
    "NEVER",
    "PREFETCH",
    "READ",
    "WRITE",
    "WRITEBACK",
    "Access",
    "Activity",
    "Block",
    "Bytes",
    "Choice",
    "ChoiceOf",
    "Count",
    "DomainState",
    "Duration",
    "Frequencies",
    "Governor",
    "Hertz",
    "Interval",
    "Kind",
    "Lookup",
    "MarkedLoad",
    "Operation",
    "Oracle",
    "Period",
    "Policy",
    "PolicyRunner",
    "Prefetcher",
    "Replacement",
    "Settings",
    "Skipping",
    "Source",
    "Traits",
    "Turns",
    "choose",
    "counter",
    "look_up",
    "per_line",
    "per_set",
    "register",
    "registered",
    "run_hit",
    "run_place",
    "section",
    "setting",
    "skip_steps",
    "table",
]
