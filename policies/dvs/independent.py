"""The paper's baseline: attack and decay (Semeraro and others, 2002), in each domain alone."""

from simulator.plugins import Frequencies, Governor, Interval, setting


class Independent(Governor):
    """A core follows its IPC, and any other domain the L2 accesses per instruction.

    Each domain has a wanted share of its top frequency, and runs at the nearest level.
    """

    threshold: float = setting(0.0175, "The relative change in load that is acted on", ge=0)
    attack: float = setting(0.06, "How far that moves the wanted share", ge=0, le=1)
    decay: float = setting(0.00175, "How far it falls in an interval with no change", ge=0, le=1)

    _last: dict[str, tuple[float, float]] = {}  # load and wanted share  # noqa: RUF012

    def decide(self, interval: Interval) -> Frequencies:
        chosen, last = {}, self._last
        for name, domain in interval.domains.items():
            activity, levels = interval.activity(domain), domain.frequencies
            is_core = domain.part == "core"
            load = activity.instructions / max(activity.cycles, 1) if is_core else activity.l2pi
            before, share = last.get(name, (load, domain.frequency / levels[-1]))
            if abs(load - before) > self.threshold * before:
                share += self.attack if load > before else -self.attack
            else:
                share -= self.decay
            share = min(max(share, levels[0] / levels[-1]), 1)
            last[name] = load, share
            chosen[name] = min((abs(hertz - share * levels[-1]), hertz) for hertz in levels)[1]
        return chosen
