from itertools import permutations

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.manifold import locally_linear_embedding

from MotionModelsLib.adaptive.manifold import embedding


def curve(states, seed):
    """Points along a curve in a space of its own."""
    return np.column_stack([states, states**2, np.sin(3 * states)]) @ np.random.default_rng(seed).normal(size=(3, 20))


def test_one_data_set_is_embedded_as_scikit_learn_does():
    vectors = curve(np.linspace(0, 2, 30), 0) + np.random.default_rng(1).normal(0, 0.05, (30, 20))
    ours = np.linalg.eigh(embedding.reconstruction_cost(vectors))[1][:, 1:4]
    theirs, _ = locally_linear_embedding(vectors, n_neighbors=15, n_components=3, reg=3e-3, eigen_solver="dense")
    assert subspace_angles(ours, theirs).max() < 1e-4


def test_the_kernel_keeps_the_best_one_to_one_matching():
    apart = np.random.default_rng(0).random((4, 5))
    full, kept = np.exp(-2 * (apart / apart.mean()) ** 2), embedding.sparse_kernel(apart)
    assert kept.sum() == pytest.approx(max(full[range(4), order].sum() for order in permutations(range(5), 4)))
    assert (kept > 0).sum(1).tolist() == [1] * 4
    assert (kept > 0).sum(0).max() == 1


def test_the_joint_embedding_minimises_equation_2_and_aligns_like_states():
    rng = np.random.default_rng(0)
    first, second = rng.uniform(0, 2, 41), rng.uniform(0, 2, 40)
    costs = [embedding.reconstruction_cost(curve(states, seed)) for seed, states in enumerate((first, second))]
    apart = np.abs(first[:, None] - second)

    def equation_2(p, q):
        links = embedding.sparse_kernel(apart) * np.square(p[:, None] - q).sum(-1)
        return np.trace(p.T @ costs[0] @ p) + np.trace(q.T @ costs[1] @ q) + 0.25 * links.sum()

    p, q = embedding.embed_together(*costs, apart)
    for _ in range(20):
        nudged = np.vstack([p, q]) + rng.normal(0, 1e-3, (81, 3))
        nudged = np.linalg.qr(nudged - nudged.mean(0))[0]
        assert equation_2(nudged[:41], nudged[41:]) > equation_2(p, q)
    matched = [weights @ second[rows] for rows, weights in (embedding.nearest(q, point, 3) for point in p)]
    assert np.corrcoef(matched, first)[0, 1] > 0.98


def test_neighbours_are_weighted_by_inverse_distance_even_at_zero():
    line = np.array([[4.0], [1.0], [9.0], [-2.0]])
    rows, weights = embedding.nearest(line, np.zeros(1), 3)
    assert rows.tolist() == [1, 3, 0]
    assert weights == pytest.approx([4 / 7, 2 / 7, 1 / 7])
    assert embedding.nearest(line, line[2], 2)[1] == pytest.approx([1, 0], abs=1e-9)


def test_identical_fields_have_a_finite_embedding():
    cost = embedding.reconstruction_cost(np.zeros((10, 5), np.float32))
    assert np.isfinite(embedding.embed_together(cost, cost, np.zeros((10, 10)))).all()
