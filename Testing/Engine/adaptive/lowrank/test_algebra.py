"""The fast operators against small dense ones."""

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline

from MotionModelsLib.adaptive.lowrank.appearance import Slab
from MotionModelsLib.adaptive.lowrank.fitting import NormalEquations
from MotionModelsLib.adaptive.lowrank.modes import FREE, Modes
from MotionModelsLib.adaptive.lowrank.plane import UNPACK, Memory
from MotionModelsLib.adaptive.lowrank.weighing import Weighing
from MotionModelsLib.geometry import Grid

CELLS, PRECISION = 30, np.diag(np.linspace(1, 3, FREE))


def random_memories(rng):
    memories = []
    for _ in range(6):
        memory, slopes = Memory.at_rest(None, 0.0, FREE + 1), rng.normal(size=(CELLS, 3, 4))
        full = slopes @ slopes.swapaxes(1, 2)
        memory.curvature = np.float32([full[:, a, b] for a, b in [(0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)]])
        memory.pull, memory.expected = rng.normal(0, 5, (3, CELLS)).astype("f4"), rng.normal(size=FREE)
        memories.append(memory)
    return memories


def marginal(memory, modes):
    """The best weights, and minus the log likelihood of a slice with its weights integrated out."""
    curvature = np.einsum("abc,cd->cadb", memory.curvature[UNPACK], np.eye(CELLS)).reshape(3 * CELLS, -1)
    free, offset, pull = modes[..., :-1].reshape(-1, FREE), modes[..., -1].ravel(), memory.pull.T.ravel()
    hessian = free.T @ curvature @ free + PRECISION
    drive = free.T @ (pull - curvature @ offset) + PRECISION @ memory.expected
    weights = np.linalg.solve(hessian, drive)
    return weights, (offset @ curvature @ offset - drive @ weights + np.linalg.slogdet(hessian)[1]) / 2 - pull @ offset


@pytest.mark.parametrize("seed", range(3))
def test_weights_and_gradient_are_those_of_the_marginal_likelihood(seed):
    rng = np.random.default_rng(seed)
    memories, (modes, direction) = random_memories(rng), rng.normal(0, 0.3, (2, CELLS, 3, FREE + 1))
    evidence = Weighing(memories, modes.astype("f4"), PRECISION).evidence()
    for memory in memories:
        np.testing.assert_allclose(memory.weights, [*marginal(memory, modes)[0], 1], atol=1e-4)
    below, above = (sum(marginal(m, modes + step * direction)[1] for m in memories) for step in (-1e-5, 1e-5))
    assert np.vdot(evidence.descent, direction) == pytest.approx((below - above) / 2e-5, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_normal_equations_are_symmetric_and_positive(seed):
    rng, grid = np.random.default_rng(seed), Grid((7, 6, 5), [0, 0, 0], np.diag([8.0, -8, 6]))
    modes, cells = Modes.still(grid), grid.index_to_ras(rng.uniform(0, 4, (CELLS, 3)))
    modes.observe(cells)
    modes.refresh(np.ones(CELLS), np.eye(FREE + 1)[-1], seed)
    evidence = Weighing(random_memories(rng), modes.sample(cells), PRECISION).evidence()
    system = NormalEquations(modes, [evidence], balance=True)
    x, y = rng.normal(size=(2, len(system.descent))).astype("f4")
    assert x @ system.times(y) == pytest.approx(y @ system.times(x), abs=1e-5 * float(x @ system.times(x)))
    assert x @ system.times(x) > x @ x


def test_a_slab_is_a_catmull_rom_spline_across_its_layers():
    values, places = np.random.default_rng(0).normal(size=5), np.linspace(-1, 1, 9)
    slab = Slab(Grid((4, 4, 1), [0, 0, 0], np.eye(3)), np.tile(values[:, None, None], (1, 4, 4)).astype("f4"), 8.0)
    spline = CubicHermiteSpline(np.arange(-2, 3), values, np.gradient(values))
    np.testing.assert_allclose(
        slab.sample(np.float32([0 * places + 1, 0 * places + 2, places]))[0], spline(places), atol=1e-5
    )
