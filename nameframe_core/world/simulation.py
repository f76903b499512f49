"""One take as it runs: a stage, its actors and its weather, giving a Snapshot at any step."""

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.records import Actor, Spawn
from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.agents.driving import Autopilot
from nameframe_core.world.agents.traffic import Traffic
from nameframe_core.world.agents.walking import Walker
from nameframe_core.world.cameras import CameraTake
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.environment.weather import draw_weather, light_of, needs_headlights
from nameframe_core.world.models.catalog.kinds import kind_of
from nameframe_core.world.models.catalog.vehicles import VEHICLES, driven_mesh
from nameframe_core.world.models.meshes import Switch
from nameframe_core.world.models.model import Model
from nameframe_core.world.placement import ambient
from nameframe_core.world.placement.actors import populate, stand_at
from nameframe_core.world.placement.collisions import Lot, Stand
from nameframe_core.world.placement.figures import Figure, draw_figure
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.stage import Stage
from nameframe_core.world.scenes.track import expert
from nameframe_core.world.scenes.track.scene import lidar_mesh
from nameframe_core.world.snapshot import Body, Snapshot

VERSION = 2  # changes whenever the same plan would put an actor or a camera elsewhere
_WARM_UP_S = 6.0  # before time 0, so that a still shows queues, and traffic in the junctions
_STROLL_MPS = 1.3  # at which a model's own walk is taken to be drawn
_PACE_PER_S = 4.0
_STRIDE_M = 0.75


@dataclass(eq=False)
class Player:
    """A placed actor: how it looks, and how it moves."""

    figure: Figure
    agent: Agent
    stand: Stand
    pace: float = 0.0
    _shown: tuple[Any, Body, Spawn] | None = None

    @property
    def to_world(self) -> np.ndarray:
        return self.figure.to_world(self.stand)

    def shown(self, time_s: float, lights_on: bool) -> tuple[Body, Spawn]:
        agent, figure = self.agent, self.figure
        switches: list[Switch] = []
        if agent.pilot and not agent.walks:
            switches += ["lights"] if lights_on else []
            switches += ["brake"] if agent.braking else []
        if "animation" not in figure.drawn:
            time_s = 0
        elif agent.walks and agent.pilot:
            time_s = agent.travelled_m / _STROLL_MPS
        where = self.stand.position.tobytes(), self.stand.yaw_deg
        state = where, self.pace, agent.steer_rad, time_s, switches
        if not self._shown or self._shown[0] != state:
            pose = figure.pose(time_s, agent.travelled_m, self.pace)
            if (kind := kind_of(figure.plan.model)) and kind in VEHICLES:
                rolled_m = agent.travelled_m / figure.scale[2]
                pose = replace(pose, mesh=driven_mesh(kind, pose.mesh, rolled_m, agent.steer_rad))
            body = figure.body(self.stand, pose, tuple(switches))
            self._shown = state, body, figure.spawn((self.stand, body))
        return self._shown[1:]

    def headlights(self) -> Lamp:
        way = self.agent.heading
        at = self.agent.place + way * (self.agent.length_m / 2 + 0.1)
        position = at.real, at.imag, float(self.stand.position[2]) + 0.75
        return Lamp(position, (0.98 * way.real, 0.98 * way.imag, -0.2), (80, 76, 66), 34, 40)


class Simulation:
    def __init__(
        self,
        plan: Plan,
        models: Mapping[str, Model],
        stage: Stage,
        take: int,
        cameras: Sequence[CameraTake] = (),
    ) -> None:
        """No actor is put where one of `cameras` starts."""
        self.plan, self.models, self.stage, self.take = plan, models, stage, take
        self.weather = draw_weather(plan.environment, plan.seed, take)
        self.traffic = Traffic(stage, self.random("signals").uniform(0, 1000))
        self.players: dict[int, Player] = {}
        self.refused: list[Figure] = []
        self.steps = 0
        self._step_s = plan.step_s or 0.0
        self._crowds = {
            walks: ambient.Ambient(plan, models, stage, self.random(f"ambient.{walks}"))
            for walks in (False, True)
        }
        self._lidar: tuple[int, Actor] | None = None  # with the id of its car
        self._last_id = len(stage.bodies)

        lot = Lot(stage.obstacles, [c.keys[0, 0] for c in cameras if not c.plan.attach_to])
        if plan.track:
            self._add_expert(draw(plan.track.steer_noise, self.random("steer_noise")), lot)
        asked = populate(plan, models, take, self._last_id + 1, lot, stage)
        self._last_id += len(asked)
        for figure in asked:
            self.add(figure)
        # Those who were asked for by place wait there, while the rest settle in around them.
        held = {player: player.agent.pilot for player in self.players.values()}
        for player in held:
            player.agent.pilot = None
        if plan.ambient:
            for walks, count in ((False, plan.ambient.vehicles), (True, plan.ambient.people)):
                self.set_ambient(walks, draw(count, self.random(f"ambient.{walks}.count")), lot)
            self._up_to_speed([p for p in self.players.values() if p not in held])
            self._advance(_WARM_UP_S if stage.roads.junctions else 0)
        for player, pilot in held.items():
            player.agent.pilot = pilot
        self._up_to_speed(list(held))

    @property
    def time_s(self) -> float:
        return round(self.steps * self._step_s, 9)

    def random(self, purpose: str) -> np.random.Generator:
        return generator(self.plan.seed, self.take, purpose)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def add(self, figure: Figure) -> None:
        if not (stand := figure.stand):
            self.refused.append(figure)
            return
        heading = cmath.rect(1, math.radians(stand.yaw_deg))
        length, width, height = stand.size.tolist()
        agent = Agent(figure.id, stand.place, heading, length, width, height, figure.walks)
        agent.lift_m = stand.position[2] - self.stage.height_m(stand.place)
        agent.in_traffic = figure.group == ambient.GROUP
        self.players[figure.id] = Player(figure, agent, stand)
        self.traffic.agents[figure.id] = agent
        if figure.plan.autopilot:
            self.set_going(agent, figure.plan.route)
        self.traffic.changed()

    def remove(self, actor_id: int) -> None:
        del self.players[actor_id], self.traffic.agents[actor_id]
        self.traffic.changed()

    def set_going(
        self, agent: Agent, route: Sequence[str] = (), goal: complex | None = None
    ) -> None:
        """Put it on autopilot. A vehicle must already stand in a lane."""
        roads, random = self.stage.roads, self.random(f"pilot.{agent.id}.{self.steps}")
        if agent.walks:
            agent.pilot = Walker(roads, agent, self.traffic.may_cross, random, goal)
        else:
            agent.pilot = Autopilot(*roads.nearest_lane(agent.place, agent.length_m), route, random)
        agent.in_traffic = True
        self.traffic.changed()

    def lot(self, without: int | None = None) -> Lot:
        """Where everyone now stands."""
        lot = Lot(self.stage.obstacles)
        for actor_id, player in self.players.items():
            if actor_id != without and not player.figure.plan.allow_overlap:
                lot.add(actor_id, player.stand)
        return lot

    def set_ambient(self, walks: bool, count: int, lot: Lot) -> None:
        """Bring the ambient people, or vehicles, to a number. The newest go first."""
        present = [
            actor_id
            for actor_id, player in self.players.items()
            if player.figure.group == ambient.GROUP
            and player.figure.plan.name is None
            and player.agent.walks == walks
        ]
        for actor_id in present[count:]:
            self.remove(actor_id)
        for number in range(len(present), count):
            self.add(self._crowds[walks].figure(self.new_id(), walks, number, lot))

    def _add_expert(self, steer_noise: float, lot: Lot) -> None:
        driver = expert.Expert(self.stage.course, steer_noise, self.random("expert"))
        bare = self.plan.model_copy(update={"ambient": None})  # the lidar fits only this car
        car = ambient.kind_plan("sedan", bare, {}).model_copy(update={"name": expert.NAME})
        figure = draw_figure(self.new_id(), ambient.GROUP, car, {}, self.random)
        stand = stand_at(driver.line.at(0), driver.line.heading(0), figure, self.stage)
        lot.add(figure.id, stand)
        lot.expert_line = driver.line.points
        self.add(replace(figure, stand=stand))
        agent, number = self.players[figure.id].agent, self.new_id()
        agent.pilot, agent.speed_mps = driver, driver.speed_mps
        lidar = {"id": number, "class": "lidar", "color": identity_color(number)}
        self._lidar = figure.id, Actor.model_validate(lidar)

    def _up_to_speed(self, players: list[Player]) -> None:
        self.traffic.look()
        standing = [agent for agent in self.traffic.agents.values() if not agent.in_traffic]
        for player in players:
            if isinstance(pilot := player.agent.pilot, Autopilot):
                player.agent.speed_mps = pilot.safe_speed_mps(player.agent)
            elif isinstance(pilot, Walker):
                if any(other.gap_m(player.agent.place) < _STRIDE_M for other in standing):
                    continue  # it starts from rest, as a foot would reach into that
                player.agent.speed_mps, player.pace = _STROLL_MPS, 1.0

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._advance(self._step_s, last=False)
        self._advance(0)
        self.steps += steps

    def _advance(self, step_s: float, last: bool = True) -> None:
        moving = [player for player in self.players.values() if player.agent.pilot]
        if moving:
            self.traffic.advance(step_s)
        else:
            self.traffic.clock_s += step_s
        most = _PACE_PER_S * step_s
        for player in moving:
            agent = player.agent
            if agent.walks:
                wanted = min(agent.speed_mps / _STROLL_MPS, 1.2)
                player.pace = min(max(wanted, player.pace - most), player.pace + most)
            if last:
                position = agent.place.real, agent.place.imag, self.stage.height_m(agent.place)
                player.stand = Stand(np.array(position), agent.yaw_deg, player.stand.size)

    def named(self, name: str) -> Player | None:
        return next((p for p in self.players.values() if p.figure.plan.name == name), None)

    def snapshot(self, camera: CameraTake, carrier: Player | None, step: int) -> Snapshot:
        bodies, lamps = list(self.stage.bodies), list(self.stage.lamps)
        clock_s, lights_on = self.traffic.clock_s, needs_headlights(self.weather)
        for head in self.stage.signals:
            lit: Switch = head.junction.signal(head.axis, clock_s)
            if head.for_walkers:
                lit = "walk" if head.junction.may_walk(head.axis, clock_s) else "wait"
            bodies[head.body] = replace(bodies[head.body], switches=(lit,))
        spawns = [figure.spawn(None) for figure in self.refused]
        spawns += [_fixture(body.actor) for body in bodies if body.is_thing]
        for actor_id, player in self.players.items():
            body, spawn = player.shown(self.time_s, lights_on)
            if player is carrier:
                body = replace(body, actor=body.actor.model_copy(update={"ego": True}))
            bodies.append(body)
            spawns.append(spawn)
            if "lights" in body.switches:
                lamps.append(player.headlights())
            if self._lidar and self._lidar[0] == actor_id:
                bodies.append(Body(self._lidar[1], False, lidar_mesh(), player.to_world, (1, 1, 1)))
        lens = {"fov_deg": camera.fov_deg, "roll_deg": camera.roll_deg}
        return Snapshot(
            take=self.take,
            step=step,
            time_s=self.time_s if self.plan.step_s else None,
            view=camera.view(self.time_s, carrier.to_world if carrier else None),
            light=light_of(self.weather, self.stage.albedo, lamps),
            bodies=tuple(bodies),
            environment=self.weather | self.stage.drawn | lens | self._drive(carrier),
            spawns=tuple(sorted(spawns, key=lambda spawn: spawn.id)),
        )

    def _drive(self, carrier: Player | None) -> dict[str, Any]:
        """What the camera's carrier is doing, or else the expert."""
        if not (player := carrier or (self.named(expert.NAME) if self.plan.track else None)):
            return {}
        agent, facts = player.agent, dict[str, Any]()
        if isinstance(agent.pilot, expert.Expert):
            facts["route"] = agent.pilot.route(agent)
        elif isinstance(agent.pilot, Autopilot):
            facts["route"] = {"turns": agent.pilot.turns}
        return facts | ({"ego_speed_mps": round(agent.speed_mps, 6)} if carrier else {})


def _fixture(actor: Actor) -> Spawn:
    """A thing that is part of the stage."""
    position = [row[3] for row in (actor.actor_to_world or ())[:3]]
    fields = {"id": actor.id, "class": actor.class_name, "position": position}
    return Spawn.model_validate(fields | {"group": ambient.GROUP})
