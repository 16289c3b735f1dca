"""What to follow: points and structures."""

from .points import Points, read_points, write_points
from .structures import Structure, read_structures, write_structures

__all__ = ["Points", "Structure", "read_points", "read_structures", "write_points", "write_structures"]
