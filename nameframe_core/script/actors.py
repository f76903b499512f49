"""A script's handle to one actor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.dump.camera import transform, yaw_rotation
from nameframe_core.script import arguments
from nameframe_core.script.arguments import Point, SpawnPoint, number
from nameframe_core.script.contact import StopOnContact
from nameframe_core.world.agents.agents import Agent, Controller, VehicleControl, WalkerControl
from nameframe_core.world.agents.driving import Autopilot
from nameframe_core.world.agents.roads import TURNS, Signal
from nameframe_core.world.agents.traffic import first_blocked
from nameframe_core.world.agents.walking import Walker
from nameframe_core.world.placement.actors import place_at, snap_to_route
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.specs import ActorSpec
from nameframe_core.world.simulation import ActorState, Simulation

_PROBE_M = 0.05
_IN_LANE_M = 1.75


@dataclass(frozen=True)
class Obstacle:
    """What `Actor.obstacle_ahead` found: the `actor`, and its `distance_m` from the front."""

    actor: "Actor"
    distance_m: float  # from the front


def free_placement(
    simulation: Simulation, spec: ActorSpec, position: SpawnPoint | Point, yaw_deg: float
) -> Placement:
    place, z = arguments.point(position)
    placement = place_at(place, arguments.heading(yaw_deg), spec, simulation.scene)
    if z is not None:
        placement = replace(placement, position=np.array([place.real, place.imag, z]))
    return _if_free(simulation, spec, placement)


def _if_free(simulation: Simulation, spec: ActorSpec, placement: Placement) -> Placement:
    if spec.plan.allow_overlap:
        return placement
    scene = simulation.scene
    blocker = simulation.collision_index(without=spec.id).blocker(placement)
    if not (blocker := blocker or min(scene.scenery.touching(placement), default=None)):
        return placement
    name = f"actor {blocker}"
    if blocker <= len(scene.bodies):
        name = f"the scene's {scene.bodies[blocker - 1].actor.class_name} (id {blocker})"
    x, y = placement.position[:2]
    raise InputError(
        f"({x:.1f}, {y:.1f}) is taken by {name}. Choose a free place, or spawn with "
        "allow_overlap=True."
    )


@dataclass(frozen=True)
class Actor:
    """A vehicle, a person or any other thing, from `World.spawn` or `World.actors`.

    A command holds until the next one. `id` is the actor's id in the labels. Every method raises
    `InputError` for a bad argument, for a command that is not for its kind, and after `destroy`.

    Examples
    --------
    >>> car = world.spawn("taxi", (-48, -1.75))
    >>> car.control(throttle=0.6)
    >>> world.tick(20)
    >>> car.autopilot(route=["left"])
    """

    id: int  # as in the labels
    _simulation: Simulation = field(repr=False)

    @property
    def _state(self) -> ActorState:
        if not self.alive:
            raise InputError(f"Actor {self.id} has been destroyed.")
        return self._simulation.actors[self.id]

    @property
    def alive(self) -> bool:
        """False once it has been destroyed."""
        return self.id in self._simulation.actors

    @property
    def class_name(self) -> str:
        """Its label."""
        return self._state.spec.plan.class_name

    @property
    def position(self) -> tuple[float, float, float]:
        """The (x, y, z) of its box's bottom centre, in metres."""
        x, y, z = transform(self._moved, self._state.placement.position).tolist()
        return x, y, z

    @property
    def _moved(self) -> np.ndarray:
        motion = self._state.motion
        return motion(self._simulation.time_s) if motion else np.eye(4)

    @property
    def yaw_deg(self) -> float:
        """Its heading, counter-clockwise from east."""
        if not self._state.motion:
            return self._state.placement.yaw_deg
        x, y, _ = self._moved[:3, :3] @ yaw_rotation(self._state.placement.yaw_deg)[:, 0]
        return float(np.degrees(np.arctan2(y, x)))

    @property
    def speed_mps(self) -> float:
        """Its speed, which is negative when it reverses."""
        if not (motion := self._state.motion):
            return self._state.agent.speed_mps
        placement, now_s = self._state.placement, self._simulation.time_s
        middle = placement.position + np.array([0, 0, placement.size[2] / 2])
        here, there = (transform(motion(now_s + step_s), middle) for step_s in (0, 1e-4))
        return round(float(np.linalg.norm(there - here)) / 1e-4, 6)

    def move(self, position: SpawnPoint | Point, yaw_deg: float | None = None) -> None:
        """Put it somewhere at once, at rest and with no command.

        `position` is as for `World.spawn`, and must be free. `yaw_deg` is by default the spawn
        point's, or its own.
        """
        if yaw_deg is None:
            yaw_deg = (position if isinstance(position, SpawnPoint) else self).yaw_deg
        self._put(free_placement(self._simulation, self._state.spec, position, yaw_deg))

    def _put(self, placement: Placement) -> None:
        state, agent = self._state, self._state.agent
        state.placement, state.pace, state.motion = placement, 0.0, None
        agent.place, agent.heading = placement.place, arguments.heading(placement.yaw_deg)
        agent.speed_mps, agent.steer_rad, agent.controller = 0.0, 0.0, None
        agent.lift_m = placement.position[2] - self._simulation.scene.height_m(placement.place)
        agent.in_traffic = False
        self._simulation.traffic.changed()

    def destroy(self) -> None:
        """Remove it from the world."""
        self._simulation.remove(self._state.agent.id)

    def _agent(self, walks: bool, command: str) -> Agent:
        if self._state.motion:
            raise InputError(f"Actor {self.id} follows its own motion. Stop it with move() first.")
        if self._state.agent.walks != walks:
            who = "people" if walks else "vehicles"
            raise InputError(
                f"{command}() is for {who}, and actor {self.id} is a {self.class_name}."
            )
        return self._state.agent

    def control(
        self,
        throttle: float = 0.0,
        brake: float = 0.0,
        steer: float = 0.0,
        *,
        reverse: bool = False,
    ) -> None:
        """Drive a vehicle by hand. It stops dead at any actor or scenery: see `blocked_by`.

        Parameters
        ----------
        throttle, brake : From 0 to 1.
        steer : From -1, which is 35 degrees right, to 1, which is left.
        reverse : Makes the throttle pull backwards.
        """
        pedals = number("throttle", throttle, 0, 1), number("brake", brake, 0, 1)
        controller = VehicleControl(*pedals, number("steer", steer, -1, 1), bool(reverse))
        self._steer(self._agent(False, "control"), controller)

    def _steer(self, agent: Agent, controller: Controller) -> None:
        if not isinstance(agent.controller, StopOnContact):
            self._simulation.traffic.changed()
        agent.controller, agent.in_traffic = StopOnContact(controller, self._simulation), False

    @property
    def blocked_by(self) -> int | None:
        """The id of the actor or the scenery that has stopped it."""
        controller = self._state.agent.controller
        if isinstance(controller, Walker):
            return controller.blocked_by if controller.arrived else None
        return controller.blocked_by if isinstance(controller, StopOnContact) else None

    def autopilot(self, route: Sequence[str] = ()) -> None:
        """Join the nearest lane, or for a person the nearest pavement, and go with the traffic.

        `route` lists a vehicle's next turns, each "left", "straight" or "right". Raises
        `InputError` if the scene has no lanes or pavements, or the place in the lane is taken.
        """
        state, simulation = self._state, self._simulation
        agent, roads = self._agent(state.agent.walks, "autopilot"), simulation.scene.roads
        is_list = isinstance(route, Iterable) and not isinstance(route, str)
        turns: list[Any] = list(route) if is_list else [] if route is None else [route]
        if unknown := [turn for turn in turns if turn not in TURNS]:
            raise InputError(f'"{unknown[0]}" is no turn. {suggest(str(unknown[0]), TURNS)}')
        if not (roads.footways if agent.walks else roads.lanes):
            raise InputError(f"This scene has no {'pavements' if agent.walks else 'lanes'}.")
        if turns and (agent.walks or not roads.junctions):
            raise InputError("A route is for a vehicle in the street.")
        if isinstance(agent.controller, Autopilot):
            agent.controller.reroute(turns)
            return
        if not agent.walks:
            placement = snap_to_route(agent.place, state.spec, simulation.scene)
            speed_mps = max(agent.speed_mps, 0.0)
            self._put(_if_free(simulation, state.spec, placement))
            agent.speed_mps = speed_mps
        simulation.start_autopilot(agent, turns)

    def obstacle_ahead(self, within_m: float = 40.0) -> Obstacle | None:
        """Return the first actor within `within_m` that it would touch, or None.

        It looks along its route on autopilot, and else straight on. Scenery does not count.
        """
        agent, within_m = self._state.agent, number("within_m", within_m, _PROBE_M, 200)
        # The probe is as wide as the actor, and its front edge starts at the nose.
        gaps = np.arange(0, within_m, _PROBE_M)
        reach = (agent.length_m - agent.width_m) / 2 + gaps
        path = agent.place + agent.heading * reach
        if isinstance(agent.controller, Autopilot):
            path = agent.controller.ahead(reach)
        others = list(self._simulation.traffic.agents.values())
        [probe], [other] = first_blocked([agent], path[None], others, 0.0)
        if other < 0:
            return None
        return Obstacle(replace(self, id=others[other].id), float(gaps[probe]))

    def signal(self) -> Signal | None:
        """The light at the end of the lane that it is in. None in a junction, or off the lanes."""
        agent, traffic = self._state.agent, self._simulation.traffic
        for lane in traffic.roads.lanes:
            apart_m, along_m = lane.nearest(agent.place)
            aligned = (agent.heading / lane.heading(along_m)).real > 0.5
            if lane.junction and aligned and apart_m < _IN_LANE_M:
                return lane.junction.signal(lane.axis, traffic.clock_s)
        return None

    def walk_to(self, position: SpawnPoint | Point) -> None:
        """Send a person to a spawn point or (x, y), by pavements and round obstacles.

        If the place cannot be reached, the person has `arrived` as near to it as can be, and
        `blocked_by` names what is in the way.
        """
        goal, _ = arguments.point(position)
        self._simulation.start_autopilot(self._agent(True, "walk_to"), goal=goal)

    @property
    def arrived(self) -> bool:
        """Whether it has reached the place given to `walk_to`."""
        return isinstance(controller := self._state.agent.controller, Walker) and controller.arrived

    def walk(self, yaw_deg: float, speed_mps: float = 1.4) -> None:
        """Send a person straight on towards `yaw_deg`, until something is in the way."""
        stride = WalkerControl(arguments.heading(yaw_deg), number("speed_mps", speed_mps, 0, 12))
        self._steer(self._agent(True, "walk"), stride)
