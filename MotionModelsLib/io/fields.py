"""Displacement fields as ITK and Slicer store them: pull-back vectors in LPS."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..geometry import LPS_TO_RAS, Array, Field, PullField, PushField
from .itk import placed
from .itk_files import ItkFile, write_sitk
from .stored import existing, reading


def lps_vectors(field: Field) -> Array:
    """The float32 LPS vectors that resample the reference into the present. A push field is inverted first."""
    pull = field.inverse() if isinstance(field, PushField) else field
    return np.asarray(pull.vectors, np.float32) * LPS_TO_RAS.astype(np.float32)


def write_field(field: Field, path: str | Path) -> None:
    """Write atomically as ``.nrrd``, ``.mha``, ``.nii`` or ``.nii.gz``, for ITK's ``DisplacementFieldTransform``."""
    write_sitk(placed(lps_vectors(field), field.grid), path)


def read_field(path: str | Path) -> PullField:
    """Read an ITK displacement field."""
    path = existing(path)
    with reading(path, "a displacement field"):
        file = ItkFile(path)
        if file.components != 3 or len(file.size) > 3:
            raise InputError("is not a displacement field: it needs three axes and three values per voxel")
        vectors = (file.values() * LPS_TO_RAS).astype(np.float32)
        if not np.isfinite(vectors).all():
            raise InputError("holds vectors that are not finite")
        grid = file.grid()
        return PullField(grid, vectors.reshape(*grid.shape, 3))
