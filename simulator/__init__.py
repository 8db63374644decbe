"""archsim: a trace-driven multicore architectural simulator."""

from simulator.errors import InputError, PolicyError, unknown_name
from simulator.files import atomic_output, check_output

__all__ = ["InputError", "PolicyError", "atomic_output", "check_output", "unknown_name"]
