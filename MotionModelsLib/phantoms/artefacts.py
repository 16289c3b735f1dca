"""What a scanner adds to the anatomy. Gains multiply the signal of a ``(rows, columns)`` slice."""

import numpy as np

from ..geometry import Array, Grid

_HEAT_SIGMA_MM = 12.0


def coil_gain(points: Array, shading: float) -> Array:
    """Surface coils in front and behind, which stay where they are while the anatomy moves."""
    r, a, s = np.moveaxis(points, -1, 0)
    away = 1 / (1 + ((a - 10) / 70) ** 2) + ((s + 15) / 260) ** 2 + r / 900
    return 1 - shading * np.clip(away / 1.1, 0, 1)


def heat_gain(rest: Array, centre: tuple[float, ...], change: float) -> Array:
    """A Gaussian spot that moves with the tissue, given where each pixel's tissue rests."""
    away = rest - np.array(centre, np.float32)
    return 1 + change * np.exp(np.einsum("...c,...c->...", away, away) / (-2 * _HEAT_SIGMA_MM**2))


def saturation_gain(points: Array, crossed: Grid, loss: float) -> Array:
    """A dark band where another plane has just been excited."""
    across = (points - crossed.origin) @ crossed.normal / (0.6 * crossed.spacing[2])
    return 1 - loss * np.exp(-np.square(across * across))


def flicker_gain(shape: tuple[int, ...], deviation: float, rng: np.random.Generator) -> Array:
    """A random gain with a random slope."""
    level, down, along = rng.normal(0, deviation, 3)
    return np.exp(level + down * np.linspace(-0.5, 0.5, shape[0])[:, None] + along * np.linspace(-0.5, 0.5, shape[1]))


def corrupted(signal: Array, rng: np.random.Generator) -> Array:
    """The slice after a third of its k-space lines took a random phase, and a spike hit another."""
    lines = np.fft.fft2(signal)
    hit = rng.random(lines.shape[1]) < 1 / 3
    lines[:, hit] *= np.exp(2j * np.pi * rng.random(np.count_nonzero(hit)))
    lines[tuple(rng.integers(3, np.array(lines.shape) // 4))] += 0.6 * np.abs(lines[0, 0])
    return np.abs(np.fft.ifft2(lines)).astype(np.float32)


def rician(signal: Array, deviation: float, rng: np.random.Generator) -> Array:
    """The magnitude of the signal plus complex Gaussian noise."""
    real, imaginary = rng.standard_normal((2, *signal.shape), np.float32) * np.float32(deviation)
    real += signal
    return np.sqrt(real * real + imaginary * imaginary)
