"""The file lists of the CMake project. Run this file to bring them up to date with the tree."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def _files(base, *folders, scripts):
    paths = (path for folder in folders for path in (base / folder).rglob("*"))
    wanted = (path for path in paths if path.is_file() and (path.suffix == ".py") == scripts)
    names = (path.relative_to(base).as_posix() for path in wanted)
    return sorted(name for name in names if not re.search(r"__pycache__|/\.|py\.typed$", name))


def expected():
    """For each list: its file, and what the tree says that it should hold."""
    top, modules = ROOT / "CMakeLists.txt", ROOT / "MotionModels" / "CMakeLists.txt"
    return {
        "LIBRARY_SCRIPTS": (top, _files(ROOT, "MotionModelsLib", scripts=True)),
        "LIBRARY_RESOURCES": (top, _files(ROOT, "MotionModelsLib", "Resources", scripts=False)),
        "PANEL_SCRIPTS": (modules, _files(modules.parent, "MotionModelsSlicer", scripts=True)),
    }


def _pattern(name):
    return re.compile(rf"(?<=set\({name}\n)[^)]*")


def listed(name, path):
    return _pattern(name).search(path.read_text())[0].split()


if __name__ == "__main__":
    for name, (path, files) in expected().items():
        path.write_text(_pattern(name).sub("".join(f"  {file}\n" for file in files) + "  ", path.read_text()))
