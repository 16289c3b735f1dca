"""From one static image and a population to a motion model (section 2.3.5 of the paper)."""

import numpy as np

from ..errors import InputError
from ..geometry import Array, Grid, Image, Sampler
from ..registration.separable import smoothed
from . import METHODS
from .atlas import Anatomy, Placement, place
from .correspondence import covered_region, principal_errors, pull_states
from .dynamics import GRID_MM
from .model import Provenance, SurrogateModel
from .neighbours import predict_from_neighbours
from .population import Population
from .prediction import Prediction, calibrated_radius
from .regression import predict_by_regression

_SHOWN_NEIGHBOURS = 5


def personalise(
    population: Population, static: Image, method: str = METHODS[0], *, neighbours: int = 3, source: object = "image"
) -> SurrogateModel:
    """The model for an exhale image, which is refused, as ``source``, if it does not show the atlas's anatomy."""
    placement = place(population.anatomy, Anatomy.of(static))
    if fault := placement.fault(population.similarities):
        raise InputError(f"{source}: does not match the population's atlas: {fault}")
    return carried(population, predict(population, placement, method, neighbours), placement, static, method)


def predict(population: Population, placement: Placement, method: str, neighbours: int = 3) -> Prediction:
    """One method's prediction for a registered image. ``neighbours`` is the paper's K."""
    if method not in METHODS or neighbours < 1:
        raise InputError(f"the method must be one of {', '.join(METHODS)}, with at least one neighbour")
    shape = population.shape_of(placement)
    if method == "regression":
        return predict_by_regression(population, shape)
    return predict_from_neighbours(population, shape, method, neighbours)


def carried(
    population: Population, prediction: Prediction, placement: Placement, static: Image, method: str
) -> SurrogateModel:
    """A prediction laid onto the new subject's anatomy."""
    grid = Grid.around(placement.field.map(population.grid.points()), GRID_MM, margin_mm=2 * GRID_MM)
    in_atlas = placement.field.unmap(grid.points())

    def fetched(values: Array) -> Array:
        return Sampler(population.grid, values)(in_atlas)

    frequency = None
    if prediction.frequency is not None and prediction.frequency.any():
        heat = fetched(smoothed(Image(population.grid, prediction.frequency), GRID_MM).array)
        frequency = Image(grid, heat / heat.max())
    order = np.argsort(-prediction.weights, kind="stable")[: _SHOWN_NEIGHBOURS if method == "regression" else None]
    neighbours = [(int(n) + 1, float(prediction.weights[n])) for n in order if prediction.weights[n] > 0]
    variations = prediction.range_mm * principal_errors(prediction.errors, population.within)
    coefficients = np.array([fetched(term) for term in prediction.coefficients])
    return SurrogateModel(
        reference=static,
        region=covered_region(Image(grid, population.mask.sample(in_atlas, outside=0.0)), static.grid),
        states=pull_states(grid, coefficients, prediction.reach_mm / prediction.range_mm),
        reach_mm=prediction.reach_mm,
        range_mm=prediction.range_mm,
        normalised=prediction.normalised,
        radius=fetched(calibrated_radius(population, prediction)),
        variations=np.array([fetched(variation) for variation in variations]),
        provenance=Provenance(method, neighbours, frequency),
    )
