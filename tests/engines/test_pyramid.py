"""Proposals from several zooms, from two looks, and from the pieces of one object."""

import pytest
import torch

from nameframe_core.derive.train.detector import distinct, reconciled
from nameframe_core.derive.train.network import merged
from nameframe_core.derive.train.pyramid import pooled
from nameframe_core.derive.train.refiner import Look, placed


def found(*boxes):
    return (
        torch.tensor(boxes).float(),
        torch.full([len(boxes)], 0.8),
        torch.zeros(len(boxes)).long(),
    )


def test_each_object_is_scored_by_the_level_that_shows_it_best():
    small, large = torch.tensor([10, 10, 40, 40] * 2), torch.tensor([200, 100, 600, 500] * 2)
    fine, coarse = found(small.tolist(), large.tolist()), found((large / 2).tolist())
    boxes, scores, _ = pooled([((40, 60), fine), ((20, 30), coarse)], (40, 60))
    assert scores.tolist() == pytest.approx([0.8, 0.8 * 0.4, 0])
    assert sorted(boxes[:2].round().tolist()) == [small.tolist(), large.tolist()]
    assert pooled([((40, 60), fine), ((20, 30), found([0, 0, 1, 1] * 2))], (40, 60))[1][1] < 0.01


def test_two_pieces_of_one_object_are_found_once():
    whole = [0, 0, 100, 40]
    _, scores, _ = merged(*found([0, 0, 30, 40, *whole], [70, 0, 100, 40, *whole]))
    assert scores.tolist() == pytest.approx([0.8, 0])


def test_two_looks_are_averaged_unless_one_lost_a_piece():
    whole, shifted, piece = (
        [left, 0, right, 40] * 2 for left, right in ((0, 100), (2, 102), (0, 30))
    )
    boxes = reconciled(found(whole, whole)[0], found(shifted, piece)[0])
    assert boxes.tolist() == [pytest.approx([1, 0, 101, 40] * 2, abs=0.2), whole]


def test_a_lone_box_stays_where_it_is_in_bfloat16_and_with_an_inverted_amodal_box():
    given = [[701, 501, 707, 510] * 2, [10, 10, 20, 20, 18, 18, 12, 12]]
    with torch.autocast("cpu", torch.bfloat16):
        boxes, _, _ = merged(*found(*given))
    assert sorted(boxes.round().tolist()) == sorted(given)


def test_what_claims_the_same_pixels_is_one_object_and_its_neighbour_another():
    """An object, a part of it, a box round it and its neighbour, that one, and another class."""
    spans = [(0, 40), (0, 12), (0, 80), (40, 80), (0, 40)]
    boxes = torch.tensor([[left, 0, right, 40] * 2 for left, right in spans]).float()
    masks = placed(torch.ones(5, 60, 60), boxes[:, :4], (40, 100))
    assert (masks.sum(dim=(1, 2)) * 16).tolist() == pytest.approx([1600, 480, 3200, 1600, 1600])
    look = Look(boxes, torch.tensor([0.9, 0.4, 0.45, 0.42, 0.9]), masks)
    better, scores, _ = distinct(look, torch.tensor([0, 0, 0, 0, 1]), True)
    assert scores.tolist() == pytest.approx([0.9, 0, 0, 0.42, 0.9])
    assert better[[0, 3, 4]].numpy() == pytest.approx(boxes[[0, 3, 4]].numpy(), abs=1.5)
    assert distinct(look, torch.tensor([0, 0, 0, 0, 1]), False)[1].all()  # boxes may overlap
