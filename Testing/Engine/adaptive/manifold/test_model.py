import cv2
import numpy as np
import pytest
from scipy import ndimage

from MotionModelsLib.adaptive.manifold.layout import Stack, crossing
from MotionModelsLib.adaptive.manifold.model import CAPACITY, Model
from MotionModelsLib.adaptive.manifold.planes import Comparison, Plane
from MotionModelsLib.geometry import Grid, Image

TURN = cv2.Rodrigues(np.array([0.2, -0.1, 0.15]))[0]
TEXTURE = np.exp(6 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(80, 70)), 2.5))


def sagittal(r, pixels=TEXTURE):
    return Plane(Grid((70, 80, 1), TURN @ [r, -70, -100], TURN @ [[0, 0, 8], [2, 0, 0], [0, 2.5, 0]]), pixels)


def coronal():
    return Plane(Grid((70, 80, 1), TURN @ [-50, 0, 100], TURN @ [[2, 0, 0], [0, 0, 8], [0, -2.5, 0]]), TEXTURE)


def uniform(plane, *vectors):
    """The fields of a plane for translations given along the turned axes."""
    in_plane = np.array(vectors) @ TURN.T @ plane.grid.directions[:, :2]
    return np.broadcast_to(in_plane[:, None, None], (len(vectors), *plane.lattice.shape[1:], 2)).astype(np.float32)


def test_crossing_planes_are_compared_along_their_line_alone():
    planes, moves = (sagittal(10), coronal()), [(0, 0, 4), (9, -7, 4), (0, 0, 1)]
    line = crossing(planes[0].grid, planes[1].grid)
    np.testing.assert_allclose((line @ TURN)[:, :2] - [10, 0], 0, atol=1e-6)
    comparison = Comparison.of_crossing(*planes)
    readings = [comparison.read(side, uniform(plane, *moves)) for side, plane in enumerate(planes)]
    apart = Comparison.between(*readings) / np.sqrt(len(line))
    np.testing.assert_allclose(apart, [[0, 0, 3], [0, 0, 3], [3, 3, 0]], atol=0.01)


def test_motion_is_transported_by_the_jacobian():
    """The neighbour's anatomy is 1.15 times as tall, so its 11.5 mm are 10 mm here."""
    taller = ndimage.affine_transform(TEXTURE, [1 / 1.15, 1], offset=[40 - 40 / 1.15, 0], mode="nearest")
    here, there = sagittal(0), sagittal(8, taller)
    carried = (here.transport_from(there) @ uniform(there, (0, 3, 11.5)).ravel()).reshape(-1, 2)
    np.testing.assert_allclose(np.median(carried, axis=0), [3, 10], atol=0.3)


def model_of(planes, stacked, count):
    depths = np.random.default_rng(1).permuted(np.tile(np.linspace(0, 12, count), (len(planes), 1)), axis=1)
    fields = [uniform(plane, *np.outer(own, [0, 0, 1])) for plane, own in zip(planes, depths, strict=True)]
    return Model.form(planes, stacked, fields), depths


@pytest.mark.parametrize("with_coronal", [True, False])
def test_only_the_coronal_plane_carries_a_state_past_a_plane_that_shows_nothing(with_coronal):
    planes = [sagittal(8 * n) for n in range(5)] + [coronal()] * with_coronal
    model, depths = model_of(planes, 5, 25)
    fields = [history.fields for history in model.histories]
    fields[2] = np.random.default_rng(0).normal(0, 9, fields[2].shape).astype(np.float32)
    model, misses = Model.form(planes, 5, fields), []
    for depth in (1.2, 4.2, 7.7, 10.9):
        rows, weights = model.adding(0, uniform(planes[0], (0, 0, depth))[0]).propagate(0)[4]
        misses.append(abs(weights @ depths[4][rows] - depth))
    assert max(misses) < 0.8 if with_coronal else max(misses) > 1.5


def test_history_is_bounded_and_keeps_the_extremes():
    planes = [sagittal(0), sagittal(8)]
    model, _ = model_of(planes, 2, 10)
    for depth in [30, -6, *np.random.default_rng(0).uniform(0, 12, 150)]:
        model = model.adding(0, uniform(planes[0], (0, 0, depth))[0])
    kept = model.histories[0].fields[:, 0, 0, 1]
    assert len(kept) == len(model.groups[0, 1].coordinates[0]) == CAPACITY
    assert (kept.min(), kept.max()) == pytest.approx((-6, 30))


def test_a_sweep_with_a_gap_is_stacked_in_order_whatever_order_it_came_in():
    places = [16, 40, 0, 8, 32]
    grids = [coronal().grid, *(sagittal(r).grid for r in places)]
    stack = Stack.largest(grids)
    volume = stack.volume([Image(grids[n], np.full(grids[n].shape, places[n - 1])) for n in stack.members])
    np.testing.assert_allclose(volume.array, (volume.grid.points() @ TURN)[..., 0], atol=1e-3)
    assert volume.grid.size == (70, 80, 6)
