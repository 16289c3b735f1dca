"""Grids, images, fields and motion, all in RAS millimetres.

Arrays are indexed ``[k, j, i]``, as in Slicer and SimpleITK. Points, indices and vectors have ``(i, j, k)`` or
``(r, a, s)`` along their last axis.
"""

from .field import Field, PullField, PushField
from .grid import LPS_TO_RAS, Array, Grid
from .image import Frame, Image
from .motion import LinearMotion, Motion, MotionBasis, MotionPrior
from .sampling import Sampler

__all__ = [
    "LPS_TO_RAS",
    "Array",
    "Field",
    "Frame",
    "Grid",
    "Image",
    "LinearMotion",
    "Motion",
    "MotionBasis",
    "MotionPrior",
    "PullField",
    "PushField",
    "Sampler",
]
