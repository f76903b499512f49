"""Stop an actor that a script steers where it meets another actor, or the scenery."""

import cmath
import math
from dataclasses import replace

import numpy as np

from nameframe_core.world.agents.agents import Agent, Controller
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.simulation import ActorState, Simulation

_CHECK_EVERY_M = 0.1
_CORE = 0.5  # the share of its footprint that still stops one that touches something already


def _placement(simulation: Simulation, state: ActorState) -> Placement:
    """Where it is within a step."""
    agent = state.agent
    if not agent.controller:
        return state.placement
    position = np.array(
        [agent.place.real, agent.place.imag, simulation.scene.height_m(agent.place)]
    )
    return Placement(position, agent.yaw_deg, state.placement.size)


def _contacts(simulation: Simulation, agent: Agent, share: float = 1.0) -> set[int]:
    """The ids of all that it touches."""
    own = _placement(simulation, simulation.actors[agent.id])
    if agent.walks:  # a box that does not turn, so that a person can always turn away
        width = own.size[:2].max()
        own = Placement(own.position, 0.0, np.array([width, width, own.size[2]]))
    own, reach = replace(own, size=own.size * (share, share, 1)), float(own.size[:2].sum())
    return simulation.scene.scenery.touching(own) | {
        other.id
        for other in simulation.traffic.agents.values()
        if other is not agent
        and abs(other.place - agent.place) < (reach + other.length_m + other.width_m) / 2
        and own.overlaps(_placement(simulation, simulation.actors[other.id]))
    }


class StopOnContact:
    """Follows a controller as far as the way is free. It can leave what it already touches."""

    def __init__(self, controller: Controller, simulation: Simulation) -> None:
        self._controller, self._simulation = controller, simulation
        self.blocked_by: int | None = None

    def move(self, agent: Agent, step_s: float) -> None:
        touched, self.blocked_by = {1.0: _contacts(self._simulation, agent)}, None
        if touched[1.0]:
            touched[_CORE] = _contacts(self._simulation, agent, _CORE)
        start, heading, travelled_m = agent.place, agent.heading, agent.travelled_m
        self._controller.move(agent, step_s)
        way, turn = agent.place - start, cmath.phase(agent.heading / heading)
        end, further_m = (agent.place, agent.heading), agent.travelled_m - travelled_m
        free = start, heading, travelled_m
        parts = math.ceil(abs(way) / _CHECK_EVERY_M)
        for share in (np.arange(1, parts + 1) / max(parts, 1)).tolist():
            agent.place, agent.heading = start + way * share, heading * cmath.rect(1, turn * share)
            new = (_contacts(self._simulation, agent, k) - old for k, old in touched.items())
            if met := set().union(*new):
                agent.place, agent.heading, agent.travelled_m = free
                agent.speed_mps, self.blocked_by = 0.0, min(met)
                return
            free = agent.place, agent.heading, travelled_m + further_m * share
        agent.place, agent.heading = end
