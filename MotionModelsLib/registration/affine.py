"""Masked rigid and 12-parameter affine registration, by robust inverse-compositional Gauss-Newton steps."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry import Array, Field, Grid, Image
from .images import inside, with_gradient
from .separable import coarser, smoothed

_BLURS_MM = (7.0, 4.0, 1.5)  # the first level only shifts
_SAMPLES = 6000
_LEVER_MM = 50.0  # scales rotation and strain, so that every parameter is about a millimetre of motion


def affine_field(matrix: Array, grid: Grid) -> Field:
    """A 4×4 RAS map as a field."""
    vectors = grid.points() @ (matrix[:3, :3] - np.eye(3)).T + matrix[:3, 3]
    return Field(grid, vectors.astype(np.float32))


class AffineRegistration:
    """Registers any number of images to ``fixed`` within a mask, allowing for a change of gain and offset."""

    def __init__(self, fixed: Image, mask: Image, *, rigid: bool = False) -> None:
        counts = (3, 6, 6) if rigid else (3, 12, 12)
        self._levels = [_Level(fixed, mask, *level) for level in zip(_BLURS_MM, counts, strict=True)]

    def __call__(self, moving: Image, start: Array | None = None) -> Array:
        """The 4×4 RAS matrix that maps positions of the fixed image to the moving one."""
        matrix = np.eye(4) if start is None else start
        for level in self._levels:
            matrix = level.refine(_blurred(moving, level.blur_mm), matrix)
        return matrix


def _blurred(image: Image, blur_mm: float) -> Image:
    return smoothed(image, blur_mm, coarser(image.grid, blur_mm))


class _Level:
    """The masked voxels with the strongest gradients, and how each parameter changes their values."""

    def __init__(self, fixed: Image, mask: Image, blur_mm: float, parameters: int) -> None:
        self.blur_mm, fixed = blur_mm, _blurred(fixed, blur_mm)
        points = fixed.grid.points()
        within = mask.sample(points, outside=0.0) >= 0.5
        points, samples = points[within], with_gradient(fixed)[within]
        strong = np.argsort(-np.linalg.norm(samples[:, 1:], axis=1))[: max(len(points) // 2, _SAMPLES)]
        chosen = np.sort(strong)[:: 1 + len(strong) // (_SAMPLES + 1)]
        self._points, self._values, gradient = points[chosen], samples[chosen, 0], samples[chosen, 1:]
        self._centre = points.mean(0) if len(points) else np.zeros(3)
        lever = (self._points - self._centre) / _LEVER_MM
        turning = (
            np.cross(lever, gradient) if parameters < 12 else (gradient[:, :, None] * lever[:, None]).reshape(-1, 9)
        )
        self._design = np.column_stack([self._values, np.ones(len(lever)), gradient, turning])[:, : 2 + parameters]

    def refine(self, moving: Image, matrix: Array) -> Array:
        robust = np.ones(len(self._points))
        for _ in range(20):
            moved = self._points @ matrix[:3, :3].T + matrix[:3, 3]
            seen = inside(moving.grid, moving.grid.ras_to_index(moved).T, margin=0.0)
            if seen.sum() < 5 * self._design.shape[1]:
                break
            values, weighted = moving.sample(moved), self._design.T * (robust * seen)
            normal = weighted @ self._design
            normal[2:, 2:] += 1e-3 * np.diag(normal)[2:5].mean() * np.eye(len(normal) - 2)
            solution = np.linalg.lstsq(normal, weighted @ values, rcond=None)[0]
            if solution[0] < 0.1:  # the images have nothing in common here
                break
            residual = np.abs(values - self._design @ solution)
            robust = 1 / (1 + (residual / (4 * np.median(residual[seen]) + 1e-9)) ** 2)
            step = solution[2:] / solution[0]
            matrix = matrix @ np.linalg.inv(self._warp(step))
            if np.abs(step).max() < 0.01 * self.blur_mm:
                break
        return matrix

    def _warp(self, step: Array) -> Array:
        change, warp = step[3:] / _LEVER_MM, np.eye(4)
        if len(change) == 3:
            warp[:3, :3] = Rotation.from_rotvec(change).as_matrix()
        elif len(change) == 9:
            warp[:3, :3] += change.reshape(3, 3)
        warp[:3, 3] = step[:3] + self._centre - warp[:3, :3] @ self._centre
        return warp
