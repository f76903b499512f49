"""Stop an actor that a script steers where it meets another actor, or the scenery."""

import cmath
import math

import numpy as np

from nameframe_core.dump.camera import transform, yaw_rotation
from nameframe_core.world.agents.agents import Agent, Pilot
from nameframe_core.world.placement.collisions import Stand
from nameframe_core.world.simulation import Player, Simulation
from nameframe_core.world.snapshot import Body

_CLEARANCE_M = 0.3  # anything lower, such as a kerb, is stepped or driven over
_STEEPEST_GROUND = 0.7  # the sine of its slope
_CHECK_EVERY_M = 0.1
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def _walls(body: Body) -> np.ndarray:
    """Its steep triangles, in the world's axes."""
    triangles = transform(body.mesh_to_world, body.mesh.vertices)[body.mesh.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    level = np.hypot(normals[:, 0], normals[:, 1])
    return triangles[level > _STEEPEST_GROUND * np.linalg.norm(normals, axis=1)]


def _cuts(triangles: np.ndarray, half: np.ndarray) -> bool:
    """Whether any triangle enters a box about the origin: no axis of the 13 shows a gap."""
    edges = np.roll(triangles, 1, axis=1) - triangles
    across = np.cross(edges[:, :, None], np.eye(3)).reshape(-1, 9, 3)
    own = np.broadcast_to(np.eye(3), edges.shape)
    axes = np.concatenate([own, across, np.cross(edges[:, :1], edges[:, 1:2])], axis=1)
    along, reach = axes @ triangles.transpose(0, 2, 1), abs(axes) @ half
    return bool(((along.min(axis=2) <= reach) & (along.max(axis=2) >= -reach)).all(axis=1).any())


class Contacts:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, bodies = simulation, simulation.stage.bodies
        corners = [transform(b.mesh_to_world, b.mesh.bounds[_CORNERS, range(3)]) for b in bodies]
        boxes = np.reshape(corners, (-1, 8, 3))
        self._low, self._high = boxes.min(axis=1), boxes.max(axis=1)
        self._widths_m = (self._high - self._low)[:, :2].max(axis=1)
        self._walls: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def _stand(self, player: Player) -> Stand:
        """Where it is within a step."""
        agent = player.agent
        if not agent.pilot:
            return player.stand
        z = self._simulation.stage.height_m(agent.place)
        position = np.array([agent.place.real, agent.place.imag, z])
        return Stand(position, agent.yaw_deg, player.stand.size)

    def _own(self, agent: Agent) -> Stand:
        own = self._stand(self._simulation.players[agent.id])
        if agent.walks:  # a box that does not turn, so that a person can always turn away
            width = own.size[:2].max()
            own = Stand(own.position, 0.0, np.array([width, width, own.size[2]]))
        return own

    def scenery_of(self, agent: Agent, least_m: float) -> set[int]:
        """The ids of the scenery that it touches, of that which is at least so wide."""
        return self._scenery(self._own(agent), least_m)

    def of(self, agent: Agent) -> set[int]:
        """The ids of all that it touches."""
        players, own = self._simulation.players, self._own(agent)
        reach = float(own.size[:2].sum())
        return self._scenery(own) | {
            other.id
            for other in self._simulation.traffic.agents.values()
            if other is not agent
            and abs(other.place - agent.place) < (reach + other.length_m + other.width_m) / 2
            and own.overlaps(self._stand(players[other.id]))
        }

    def _scenery(self, stand: Stand, least_m: float = 0.0) -> set[int]:
        clearance = min(_CLEARANCE_M, stand.size[2] / 2)
        half = (stand.size - (0, 0, clearance)) / 2
        centre = stand.position + np.array([0, 0, clearance + half[2]])
        turn = yaw_rotation(stand.yaw_deg)
        low, high = centre - abs(turn) @ half, centre + abs(turn) @ half
        found = set()
        around = ((self._low < high) & (self._high > low)).all(axis=1)
        for number in np.flatnonzero(around & (self._widths_m >= least_m)).tolist():
            body = self._simulation.stage.bodies[number]
            if number not in self._walls:
                walls = _walls(body)
                self._walls[number] = walls, walls.min(axis=1), walls.max(axis=1)
            walls, lows, highs = self._walls[number]
            near = walls[((lows < high) & (highs > low)).all(axis=1)]
            if len(near) and _cuts((near - centre) @ turn, half):
                found.add(body.actor.id)
        return found


class Solid:
    """Follows a pilot as far as the way is free. It can leave what it already touches."""

    def __init__(self, pilot: Pilot, contacts: Contacts) -> None:
        self._pilot, self._contacts = pilot, contacts
        self.blocked_by: int | None = None

    def move(self, agent: Agent, step_s: float) -> None:
        touched, self.blocked_by = self._contacts.of(agent), None
        start, heading, travelled_m = agent.place, agent.heading, agent.travelled_m
        self._pilot.move(agent, step_s)
        way, turn = agent.place - start, cmath.phase(agent.heading / heading)
        end, further_m = (agent.place, agent.heading), agent.travelled_m - travelled_m
        free = start, heading, travelled_m
        parts = math.ceil(abs(way) / _CHECK_EVERY_M)
        for share in (np.arange(1, parts + 1) / max(parts, 1)).tolist():
            agent.place, agent.heading = start + way * share, heading * cmath.rect(1, turn * share)
            if met := self._contacts.of(agent) - touched:
                agent.place, agent.heading, agent.travelled_m = free
                agent.speed_mps, self.blocked_by = 0.0, min(met)
                return
            free = agent.place, agent.heading, travelled_m + further_m * share
        agent.place, agent.heading = end
