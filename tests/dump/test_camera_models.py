"""The pinhole against OpenCV, and what any model gets from `project` and `rays` alone."""

import cv2
import numpy as np
import pytest

from nameframe_core.dump.camera import box_corners
from nameframe_core.dump.camera_models import CameraModel, Pinhole

K = [[500, 0, 300.5], [0, 450, 210.25], [0, 0, 1]]


class Equidistant(CameraModel):
    def project(self, points):
        radius = np.linalg.norm(points[..., :2], axis=-1, keepdims=True)
        angle = np.arctan2(radius, points[..., 2:])
        return points[..., :2] / radius * angle * self.focal_px + self.K[:2, 2]

    def rays(self, xy):
        offset = (xy - self.K[:2, 2]) / self.focal_px
        angle = np.linalg.norm(offset, axis=-1, keepdims=True)
        return np.concatenate([offset / angle * np.tan(angle), np.ones_like(angle)], axis=-1)


def test_the_pinhole_projects_as_opencv_does_and_its_rays_lead_back():
    points = np.random.default_rng(0).uniform((-2, -2, 1), (2, 2, 9), (50, 3))
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), np.array(K), None)[0][:, 0]
    assert Pinhole(K).project(points) == pytest.approx(expected)
    assert Pinhole(K).rays(expected) * points[:, 2:] == pytest.approx(points)


def test_a_new_model_needs_only_project_and_rays():
    assert Pinhole.from_fov(640, 360, 70).fov_deg(640) == pytest.approx(70)
    assert Equidistant(K).fov_deg(640) == pytest.approx(np.degrees(640 / 500))
    length = Equidistant(K).ray_lengths(np.array(800), np.array(209.75))
    assert length == pytest.approx(1 / np.cos(1))


def test_the_pinholes_bounds_of_many_boxes_are_those_of_each_alone():
    random, camera = np.random.default_rng(0), Pinhole(K)
    boxes = box_corners(random.uniform(0.1, 3, (300, 1, 3))) + random.uniform(-4, 4, (300, 1, 3))
    quick, plain = (
        camera.box_bounds(boxes, 640, 400),
        CameraModel.box_bounds(camera, boxes, 640, 400),
    )
    in_view = (plain[:, 2:] > plain[:, :2]).all(axis=1)
    assert 30 < in_view.sum() < 270
    assert np.array_equal(quick[in_view], plain[in_view])
    assert not (quick[~in_view, 2:] > quick[~in_view, :2]).all(axis=1).any()
