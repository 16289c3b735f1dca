"""What desktop Slicer has and ``slicer-core`` lacks, over PySide6, and at least as strict as the original."""

from .application import Desktop, User

__all__ = ["Desktop", "User"]
