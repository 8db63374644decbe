"""The blacklisting memory scheduler (Subramanian et al., ICCD 2014)."""

import numpy as np

from simulator.plugins import Scheduler, WaitingRequest, counter, register, setting, table


class Bliss(Scheduler):
    """A core that is served many times in a row goes behind the others for a while."""

    threshold: int = setting(4, "Requests in a row beyond which a core is blacklisted", ge=1)
    clearing_interval: int = setting(10_000, "DRAM cycles between clearings of the list", ge=1)

    blacklisted_until = table(np.int64, lambda self: self.cores, bits=1)
    last_core = register(bits=8)
    streak = register(bits=8)
    blacklistings = counter()

    def priority(self, request: WaitingRequest) -> int:
        return 2 * (request.cycle >= self.blacklisted_until[request.core]) + request.row_hit

    def on_serve(self, request: WaitingRequest) -> None:
        self.streak = self.streak + 1 if request.core == self.last_core else 1
        self.last_core = request.core
        if self.streak > self.threshold:
            clearing = (request.cycle // self.clearing_interval + 1) * self.clearing_interval
            self.blacklistings += self.blacklisted_until[request.core] != clearing
            self.blacklisted_until[request.core], self.streak = clearing, 0
