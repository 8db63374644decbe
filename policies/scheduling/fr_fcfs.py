"""First ready, first come, first served (Rixner et al., ISCA 2000)."""

from simulator.plugins import Scheduler


class FrFcfs(Scheduler):
    """Whichever request is ready first goes: all have one priority, and the controller's ties."""
