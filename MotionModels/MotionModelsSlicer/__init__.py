"""The parts of the two Slicer modules. Importing them needs none of the packages that are installed on first use."""

import sys
from pathlib import Path

_MODULES = Path(__file__).resolve().parents[1]
ROOT = _MODULES if (_MODULES / "MotionModelsLib").is_dir() else _MODULES.parent
"""The folder that holds ``MotionModelsLib`` and ``Resources``: the modules' own once built, else the checkout."""

if str(ROOT) not in sys.path:  # Slicer adds only the modules' folder
    sys.path.insert(0, str(ROOT))
