"""Installs the Python packages that Slicer lacks, on first use and after asking."""

import functools
import importlib
from importlib import metadata

import slicer
from packaging.requirements import Requirement

from MotionModelsLib.errors import InputError

REQUIREMENTS = (
    "fastcrc>=0.3",
    "jinja2>=3.1",
    "joblib>=1.4",
    "matplotlib>=3.9",
    "opencv-python-headless>=4.10.0.84",
    "scikit-learn>=1.5",
    "threadpoolctl>=3.5",
    "tqdm>=4.66",
)
"""The dependencies in ``pyproject.toml`` that Slicer does not ship. A test holds the two lists together."""

BUNDLED = ("numpy", "pillow", "pydicom", "scipy", "SimpleITK")
"""Slicer is built against its own versions of these, so pip must leave them alone."""

# All four builds of OpenCV install the same ``cv2`` folder; a second would overwrite another extension's.
_EQUIVALENTS = {"opencv-python-headless": ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless")}


@functools.cache
def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def missingPackages() -> list[str]:
    """The requirements that are absent or too old."""
    missing = []
    for requirement in map(Requirement, REQUIREMENTS):
        names = (requirement.name, *_EQUIVALENTS.get(requirement.name, ()))
        name, version = next(((n, v) for n in names if (v := _version(n))), (requirement.name, None))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            missing.append(f"{name}{requirement.specifier}")
    return missing


def ensurePackages() -> None:
    """Install what is missing, if the user agrees. Only calls that Slicer 5.10 and 5.12 share are used."""
    missing = missingPackages()
    if missing:  # another extension may have installed them since
        _version.cache_clear()
        missing = missingPackages()
    if not missing:
        return
    listed = ", ".join(missing)
    question = f"MotionModels needs these Python packages:\n\n{listed}\n\nDownload and install them into Slicer now?"
    if not slicer.util.confirmOkCancelDisplay(question, "MotionModels"):
        raise InputError(f"MotionModels cannot run without these Python packages: {listed}")
    pins = [f"{name}=={version}" for name in BUNDLED if (version := _version(name))]
    try:
        slicer.util.pip_install([*missing, *pins])
    finally:
        importlib.invalidate_caches()
        _version.cache_clear()
