"""Adds energy, and a governor if the machine has domains, to a simulation."""

from typing import TYPE_CHECKING

from simulator.power.governing import Governing
from simulator.power.meter import EnergyMeter

if TYPE_CHECKING:
    from simulator.simulation import Simulation


def attach(simulation: "Simulation") -> None:
    energy = EnergyMeter(simulation)
    simulation.meters.append(energy)
    if energy.domains:
        simulation.meters.append(Governing(simulation, energy.domains))
