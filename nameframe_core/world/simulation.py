"""One episode, which is a still or a sequence, as it runs. It gives a Snapshot at any step."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nameframe_core.dump.records import Actor, Spawn
from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.agents.driving import Autopilot
from nameframe_core.world.agents.traffic import Traffic
from nameframe_core.world.agents.walking import Walker
from nameframe_core.world.cameras import CameraRig
from nameframe_core.world.conveyor import Conveyor
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.environment.weather import draw_weather, light_of, needs_headlights
from nameframe_core.world.models.catalog.kinds import kind_of
from nameframe_core.world.models.catalog.people import FASTEST_PACE, sitting_pose, stride
from nameframe_core.world.models.catalog.vehicles import driven_mesh
from nameframe_core.world.models.meshes import Switch
from nameframe_core.world.models.model import Model
from nameframe_core.world.motion import Motion, motion_of, moved
from nameframe_core.world.placement import ambient
from nameframe_core.world.placement.actors import find_place, place_at, populate
from nameframe_core.world.placement.collisions import CollisionIndex, Placement
from nameframe_core.world.placement.specs import ActorSpec, draw_spec
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.scenes.track import expert
from nameframe_core.world.scenes.track.scene import lidar_mesh
from nameframe_core.world.sight import out_of_sight_ignored
from nameframe_core.world.snapshot import SCENE_GROUP, Body, Snapshot, new_actor

VERSION = 3  # changes whenever the same plan would put an actor or a camera elsewhere
_WARM_UP_S = 6.0  # before time 0, so that a still shows queues, and traffic in the junctions
_STROLL_MPS = 1.3  # at which a model's own walk is taken to be drawn
_PACE_PER_S = 4.0
_STRIDE_M = 0.75
_RUNNING = 2.2  # times as fast as one walks
_LIT = {"walk": "green", "wait": "red"}


@dataclass(eq=False)
class ActorState:
    """A placed actor: how it looks, and how it moves."""

    spec: ActorSpec
    agent: Agent
    placement: Placement
    pace: float = 0.0
    stepped_m: float = 0.0  # how far it would have walked in as many steps as it has taken
    motion: Motion | None = None
    _shown: tuple[Any, list[tuple[Body, Spawn]]] | None = None

    @property
    def to_world(self) -> np.ndarray:
        return self.spec.to_world(self.placement)

    def to_world_at(self, time_s: float) -> np.ndarray:
        return self.motion(time_s) @ self.to_world if self.motion else self.to_world

    def shown(self, time_s: float, lights_on: bool) -> list[tuple[Body, Spawn]]:
        """Itself, or each of its parts if they are instances."""
        placed = self._as_placed(time_s, lights_on)
        return [moved(*each, self.motion(time_s)) for each in placed] if self.motion else placed

    def _as_placed(self, time_s: float, lights_on: bool) -> list[tuple[Body, Spawn]]:
        agent, spec = self.agent, self.spec
        switches: list[Switch] = []
        if agent.controller and not agent.walks:
            switches += ["lights"] if lights_on else []
            switches += ["brake"] if agent.braking else []
        if "animation" not in spec.drawn:
            time_s = 0
        elif agent.walks and agent.controller:
            time_s = agent.travelled_m / _STROLL_MPS
        where = self.placement.position.tobytes(), self.placement.yaw_deg
        key = where, self.pace, agent.steer_rad, time_s, switches
        if not self._shown or self._shown[0] != key:
            pose, rolled_m = (
                spec.pose(time_s, self.stepped_m, self.pace),
                agent.travelled_m / spec.scale[2],
            )
            if (kind := kind_of(spec.plan.model)) and "variant" in spec.drawn:
                mesh = driven_mesh(kind, spec.drawn["variant"], rolled_m, agent.steer_rad)
                pose = replace(pose, mesh=mesh)
            elif spec.drawn.get("activity") == ambient.SIT and self.placement is spec.placement:
                pose = sitting_pose(spec.drawn["look"])
            self._shown = key, spec.shown(self.placement, pose, tuple(switches), rolled_m)
        return self._shown[1]

    def headlights(self) -> Lamp:
        way = self.agent.heading
        at = self.agent.place + way * (self.agent.length_m / 2 + 0.1)
        position = at.real, at.imag, float(self.placement.position[2]) + 0.75
        return Lamp(position, (0.98 * way.real, 0.98 * way.imag, -0.2), (80, 76, 66), 34, 40)


class Simulation:
    def __init__(
        self,
        plan: Plan,
        models: Mapping[str, Model],
        scene: StaticScene,
        episode: int,
        cameras: Sequence[CameraRig] = (),
        still_step_s: float = 0.0,
    ) -> None:
        """No actor is put where one of `cameras` starts. A still can go on by `still_step_s`."""
        self.plan, self.models, self.scene, self.episode = plan, models, scene, episode
        self.weather = draw_weather(plan.environment, plan.seed, episode)
        self.traffic = Traffic(scene, self.random("signals").uniform(0, 1000))
        self.actors: dict[int, ActorState] = {}
        self.refused: list[ActorSpec] = []
        self.steps = 0
        self._step_s = plan.step_s or still_step_s
        busiest = next((camera.site.busiest for camera in cameras if camera.site), 0j)
        self._ambient = {
            walks: ambient.Ambient(plan, models, scene, self.random(f"ambient.{walks}"), busiest)
            for walks in (False, True)
        }
        self._lidar: tuple[int, Actor] | None = None  # with the id of its car
        self._last_id = len(scene.bodies)

        index = CollisionIndex(scene.obstacles)
        for camera in (camera for camera in cameras if not camera.follows_actors):
            index.mounted_cameras.setdefault(camera.plan.attach_to, []).append(camera.start)
        index.cameras = index.mounted_cameras.pop(None, [])
        index.kerbside_cameras = [c.start for c in cameras if c.site and c.site.car is None]
        if plan.track:
            self._add_expert(draw(plan.track.steer_noise, self.random("steer_noise")), index)
        self._conveyor = plan.conveyor and Conveyor(plan, models, episode, self._last_id + 1)
        if self._conveyor:
            index.add(*self._conveyor.obstacle)
            self._last_id = self._conveyor.last_id
        asked = populate(plan, models, episode, self._last_id + 1, index, scene)
        self._last_id += sum(spec.plan.ids for spec in asked)
        for spec in asked:
            self.add(spec)
        for camera in cameras:
            if camera.site and camera.site.car is not None:
                self._add_carrier(camera.plan.attach_to, camera.site.car, index)
        for state in self.actors.values():  # what was dropped rides with its target
            drop = state.spec.plan.drop
            if drop and drop.target and (target := self.named(drop.target)):
                state.motion = target.motion
        # Those who were asked for by place wait there, while the rest settle in around them.
        held = {state: state.agent.controller for state in self.actors.values()}
        for state in held:
            state.agent.controller = None
        if plan.ambient:
            for walks, count in ((False, plan.ambient.vehicles), (True, plan.ambient.people)):
                self.set_ambient(walks, draw(count, self.random(f"ambient.{walks}.count")), index)
            self._set_initial_speeds([p for p in self.actors.values() if p not in held])
            self._advance(_WARM_UP_S if scene.roads.junctions else 0)
        for state, controller in held.items():
            state.agent.controller = controller
        self._set_initial_speeds(list(held))

    @property
    def time_s(self) -> float:
        return round(self.steps * self._step_s, 9)

    def random(self, purpose: str) -> np.random.Generator:
        return generator(self.plan.seed, self.episode, purpose)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def add(self, spec: ActorSpec) -> None:
        if not (placement := spec.placement):
            self.refused.append(spec)
            return
        heading = cmath.rect(1, math.radians(placement.yaw_deg))
        length, width, height = placement.size.tolist()
        agent = Agent(spec.id, placement.place, heading, length, width, height, spec.walks)
        if spec.cycle:
            agent.top_speed_mps, agent.keeps_right_m = spec.cycle.top_speed_mps, spec.keeps_right_m
        agent.lift_m = placement.position[2] - self.scene.height_m(placement.place)
        agent.in_traffic = spec.group == SCENE_GROUP
        self.actors[spec.id] = ActorState(spec, agent, placement, motion=motion_of(spec))
        self.traffic.agents[spec.id] = agent
        if spec.plan.autopilot:
            self.start_autopilot(agent, spec.plan.route)
        self.traffic.changed()

    def remove(self, actor_id: int) -> None:
        del self.actors[actor_id], self.traffic.agents[actor_id]
        self.traffic.changed()

    def start_autopilot(
        self, agent: Agent, route: Sequence[str] = (), goal: complex | None = None
    ) -> None:
        """Put it on autopilot. A vehicle must already stand in a lane."""
        roads, drawn = self.scene.roads, self.actors[agent.id].spec.drawn
        # Companions draw the same speed and the same turns.
        random = self.random(f"pilot.{drawn.get('with', agent.id)}.{self.steps}")
        if agent.walks:
            agent.controller = walker = Walker(roads, agent, self.traffic.may_cross, random, goal)
            walker.keeps_m = drawn.get("keeps_m", walker.keeps_m)
            walker.speed_mps *= _RUNNING if drawn.get("activity") == ambient.RUN else 1
        else:
            agent.controller = Autopilot(
                *roads.nearest_lane(agent.place, agent.length_m), route, random
            )
        agent.in_traffic = True
        self.traffic.changed()

    def collision_index(self, without: int | None = None) -> CollisionIndex:
        """Where everyone now stands."""
        index = CollisionIndex(self.scene.obstacles)
        for actor_id, state in self.actors.items():
            if actor_id != without and not state.spec.plan.allow_overlap:
                index.add(actor_id, state.placement)
        return index

    def set_ambient(self, walks: bool, count: int, index: CollisionIndex) -> None:
        """Bring the ambient people, or vehicles, to a number. The newest go first."""
        present = [
            actor_id
            for actor_id, state in self.actors.items()
            if state.spec.group == SCENE_GROUP
            and state.spec.plan.name is None
            and state.agent.walks == walks
        ]
        for actor_id in present[count:]:
            self.remove(actor_id)
        for number in range(len(present), count):
            self.add(self._ambient[walks].spec(self.new_id, walks, number, index))

    def _sedan(self, name: str | None) -> ActorPlan:
        """The built-in one, whatever stands in for it in traffic: a camera or a lidar must fit."""
        bare = self.plan.model_copy(update={"ambient": None})
        return ambient.kind_plan("sedan", bare, {}).model_copy(update={"name": name})

    def _add_carrier(self, name: str | None, near: complex, index: CollisionIndex) -> None:
        """A car for a camera, in the lane at a place or as near to it as there is room."""
        car, actor_id = self._sedan(name), self.new_id()
        for reach_m in (0.5, 40):
            region = tuple((near.real + m, near.imag + m) for m in (-reach_m, reach_m))
            car = car.model_copy(update={"autopilot": True, "region": region})
            spec = draw_spec(actor_id, SCENE_GROUP, car, {}, self.random)
            if (spec := find_place(spec, index, self.random("carrier"), self.scene)).placement:
                break
        self.add(spec)

    def _add_expert(self, steer_noise: float, index: CollisionIndex) -> None:
        driver = expert.Expert(self.scene.course, steer_noise, self.random("expert"))
        spec = draw_spec(self.new_id(), SCENE_GROUP, self._sedan(expert.NAME), {}, self.random)
        placement = place_at(driver.line.at(0), driver.line.heading(0), spec, self.scene)
        index.add(spec.id, placement)
        index.expert_line = driver.line.points
        self.add(replace(spec, placement=placement))
        agent, number = self.actors[spec.id].agent, self.new_id()
        agent.controller, agent.speed_mps = driver, driver.speed_mps
        self._lidar = spec.id, new_actor(number, "lidar")

    def _set_initial_speeds(self, actors: list[ActorState]) -> None:
        self.traffic.look()
        standing = [agent for agent in self.traffic.agents.values() if not agent.in_traffic]
        for state in actors:
            if isinstance(controller := state.agent.controller, Autopilot):
                state.agent.speed_mps = controller.safe_speed_mps(state.agent)
            elif isinstance(controller, Walker):
                if any(other.gap_m(state.agent.place) < _STRIDE_M for other in standing):
                    continue  # it starts from rest, as a foot would reach into that
                state.agent.speed_mps, state.pace = _STROLL_MPS, 1.0

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._advance(self._step_s, last=False)
        self._advance(0)
        self.steps += steps

    def _advance(self, step_s: float, last: bool = True) -> None:
        moving = [state for state in self.actors.values() if state.agent.controller]
        travelled_m = [state.agent.travelled_m for state in moving]
        if moving:
            self.traffic.advance(step_s)
        else:
            self.traffic.clock_s += step_s
        most = _PACE_PER_S * step_s
        for state, before_m in zip(moving, travelled_m, strict=True):
            agent = state.agent
            if agent.walks:
                wanted = min(agent.speed_mps / _STROLL_MPS, FASTEST_PACE)
                state.pace = min(max(wanted, state.pace - most), state.pace + most)
                state.stepped_m += (agent.travelled_m - before_m) / stride(state.pace)
            if last:
                state.placement = place_at(agent.place, agent.heading, state.spec, self.scene)

    def named(self, name: str) -> ActorState | None:
        return next((p for p in self.actors.values() if p.spec.plan.name == name), None)

    def snapshot(self, camera: CameraRig, carrier: ActorState | None, step: int) -> Snapshot:
        bodies, lamps = list(self.scene.bodies), list(self.scene.lamps)
        clock_s, lights_on = self.traffic.clock_s, needs_headlights(self.weather)
        for head in self.scene.signals:
            lit: Switch = head.junction.signal(head.axis, clock_s)
            if head.for_walkers:
                lit = "walk" if head.junction.may_walk(head.axis, clock_s) else "wait"
            body, users = bodies[head.body], "pedestrians" if head.for_walkers else "vehicles"
            attributes = {"state": _LIT.get(lit, lit), "for": users}
            actor = body.actor.model_copy(update={"attributes": attributes})
            bodies[head.body] = replace(body, actor=actor, switches=(lit,))
        spawns = [spawn for spec in self.refused for spawn in spec.refused()]
        spawns += self.scene.spawns
        if self._conveyor:
            carried, fed = self._conveyor.shown(self.time_s)
            bodies, spawns = bodies + carried, spawns + fed
        for actor_id, state in self.actors.items():
            for body, spawn in (shown := state.shown(self.time_s, lights_on)):
                if state is carrier:
                    body = replace(body, actor=body.actor.model_copy(update={"ego": True}))
                bodies.append(body)
                spawns.append(spawn)
            if "lights" in shown[0][0].switches and state.agent.top_speed_mps == math.inf:
                lamps.append(state.headlights())
            if self._lidar and self._lidar[0] == actor_id:
                bodies.append(Body(self._lidar[1], False, lidar_mesh(), state.to_world, (1, 1, 1)))
        lens = {"fov_deg": camera.fov_deg, "roll_deg": camera.roll_deg}
        belt = self._conveyor.drawn if self._conveyor else {}
        view = camera.view(self.time_s, carrier.to_world_at(self.time_s) if carrier else None)
        return Snapshot(
            episode=self.episode,
            step=step,
            time_s=self.time_s if self.plan.step_s else None,
            view=view,
            light=light_of(self.weather, self.scene.albedo, lamps),
            bodies=out_of_sight_ignored(bodies, view, self.weather.get("fog", 0)),
            environment=self.weather | self.scene.drawn | belt | lens | self._drive(carrier),
            spawns=tuple(sorted(spawns, key=lambda spawn: spawn.id)),
        )

    def _drive(self, carrier: ActorState | None) -> dict[str, Any]:
        """What the camera's carrier is doing, or else the expert."""
        if not (state := carrier or (self.named(expert.NAME) if self.plan.track else None)):
            return {}
        agent, facts = state.agent, dict[str, Any]()
        if isinstance(agent.controller, expert.Expert):
            facts["route"] = agent.controller.route(agent)
        elif isinstance(agent.controller, Autopilot):
            facts["route"] = {"turns": agent.controller.turns}
        return facts | ({"ego_speed_mps": round(agent.speed_mps, 6)} if carrier else {})
