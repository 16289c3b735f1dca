import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from MotionModelsLib.geometry import Grid, Image, LinearMotion, MotionBasis

TURN = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()


@pytest.fixture(scope="session")
def oblique():
    """An oblique, anisotropic, left-handed grid that holds a cube around the origin."""

    def make(half_mm, spacing_mm=(1.0, 1.25, 1.5)):
        return Grid.around([[0, 0, 0]], spacing_mm, directions=TURN * [1, 1, -1], margin_mm=half_mm)

    return make


@pytest.fixture(scope="session")
def ball(oblique):
    def make(radius_mm, centre=(0, 0, 0)):
        grid = oblique(radius_mm + 3 + np.linalg.norm(centre))
        return Image(grid, (np.linalg.norm(grid.points() - centre, axis=-1) <= radius_mm).astype(np.uint8))

    return make


@pytest.fixture(scope="session")
def motion(oblique):
    """The motion under which tissue resting at p lies at ``(p - shift) / (1, 1, 1 + stretch)``."""
    grid = oblique(70, (5, 6, 7))
    points = grid.points()
    basis = MotionBasis(grid, np.array([*(np.broadcast_to(e, points.shape) for e in np.eye(3)), points * [0, 0, 1]]))

    def make(shift, stretch=0.0, radius_mm=0.0):
        return LinearMotion(basis, np.array([*shift, stretch], float), lambda at: np.full(at.shape[:-1], radius_mm))

    return make
