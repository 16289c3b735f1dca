"""A model as plain arrays. The modes are stored as fields, so a file does not depend on how the prior is built."""

import numpy as np

from ...geometry import Array, Frame, Image
from ...geometry.packing import nest_each, pack_image, unnest_each, unpack_grid, unpack_image
from .anatomy import Anatomy
from .calibration import Visits
from .model import Model
from .modes import FREE, Modes
from .plane import Memory, Plane


def pack_images(prefix: str, images: list[Image]) -> dict[str, Array]:
    """A list of images."""
    return nest_each(prefix, [pack_image("image", image) for image in images])


def unpack_images(prefix: str, arrays: dict[str, Array]) -> list[Image]:
    """The reverse of :func:`pack_images`."""
    return [unpack_image("image", part) for part in unnest_each(prefix, arrays)]


def pack_visits(visits: Visits) -> dict[str, Array]:
    """The slices of one plane that wait for a model."""
    pixels = np.concatenate([frame.image.array for frame in visits.frames])
    times_s = np.array([frame.time_s for frame in visits.frames])
    return {"pixels": pixels, "to_ras": visits.grid.matrix, "times_s": times_s, "covered": np.array(visits.covered)}


def unpack_visits(arrays: dict[str, Array]) -> Visits:
    """The reverse of :func:`pack_visits`."""
    visits = Visits(unpack_grid(arrays["to_ras"], arrays["pixels"][:1].shape), bool(arrays["covered"]))
    for pixels, time_s in zip(arrays["pixels"], arrays["times_s"], strict=True):
        visits.add(Frame(Image(visits.grid, pixels[None]), float(time_s)))
    return visits


def pack_model(model: Model) -> dict[str, Array]:
    """The modes, the anatomy and the remembered slices."""
    grid = model.modes.grid
    return {
        "modes": model.modes.values.reshape(*grid.shape, 3, -1).copy(),
        "modes_to_ras": grid.matrix,
        "inherited": np.array(np.nan if model.inherited is None else model.inherited),
        "shift": model.shift,
        "anchored": np.array(model.anchored),
        "other_contrast": np.array(model.other_contrast),
        "counts": np.array([model.cycles, model.taught]),
        **pack_images("given", model.anatomy.given),
        **nest_each("plane", [_pack_plane(plane, model.anatomy) for plane in model.planes]),
    }


def _pack_plane(plane: Plane, anatomy: Anatomy) -> dict[str, Array]:
    memories = plane.memories
    return pack_image("rest", anatomy.learnt[plane.grid]) | {
        "features": np.array([memory.features for memory in memories], np.float16),
        "weights": np.array([memory.weights for memory in memories], np.float32),
        "facts": np.array([(memory.time_s, memory.misfit, memory.serial) for memory in memories], float),
    }


def unpack_model(arrays: dict[str, Array]) -> Model:
    """The reverse of :func:`pack_model`, ready to estimate."""
    values, inherited = np.asarray(arrays["modes"], np.float32), float(arrays["inherited"])
    if values.shape[3:] != (3, FREE + 1) or not np.isfinite(values).all():
        raise ValueError("its modes are misshapen or not finite")
    modes = Modes(unpack_grid(arrays["modes_to_ras"], values.shape), values.reshape(-1, *values.shape[3:]))
    anatomy, parts = Anatomy(unpack_images("given", arrays)), unnest_each("plane", arrays)
    model = Model(anatomy, modes, bool(arrays["anchored"]), bool(arrays["other_contrast"]), shift=arrays["shift"])
    model.inherited = None if np.isnan(inherited) else inherited
    rests = [unpack_image("rest", part) for part in parts]
    for rest in rests:
        anatomy.learn(rest.grid, rest.array[0])
    for plane, part in zip(model.add_planes([rest.grid for rest in rests]), parts, strict=True):
        for features, weights, facts in zip(part["features"], part["weights"], part["facts"], strict=True):
            memory = Memory(features.astype(np.float32), float(facts[0]), weights.copy(), float(facts[1]))
            model.remember(plane, memory)
            memory.serial = int(facts[2])
    model.cycles, model.taught = (int(count) for count in arrays["counts"])
    return model
