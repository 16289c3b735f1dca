import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import cmake_lists
import pytest
import slicer
from cmake_lists import ROOT
from packaging.requirements import Requirement
from standin.driving import checkExplained, click

from MotionModelsSlicer import Dependencies

HERE = Path(__file__).parent
# Loads the modules as Slicer does, knowing only their folder, and without the packages that Slicer lacks.
LOAD = """
import sys
from pathlib import Path
modules, standin, checkout = sys.argv[1:]
editable = ("", checkout, str(Path(checkout, "MotionModels")))
sys.path[:] = [modules, standin, *(folder for folder in sys.path if folder not in editable)]
from standin import Desktop
import slicer
desktop = Desktop(Path.cwd())
for name in [name for name in sys.modules if name.startswith("MotionModels")]:
    del sys.modules[name]
sys.modules.update(dict.fromkeys("cv2 fastcrc jinja2 joblib matplotlib sklearn threadpoolctl tqdm".split()))
for name in ("AdaptiveMotion", "PopulationMotion"):
    assert slicer.util.getModuleWidget(name).ui.noticeLabel.text.endswith("not a medical device.")
    assert not desktop.module(name).icon.pixmap(16).isNull()
print(Path(sys.modules["MotionModelsLib"].__file__).parents[1])
desktop.quit()
"""


def library_found_from(modules, folder):
    command = [sys.executable, "-c", LOAD, modules, HERE, ROOT]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


@pytest.mark.parametrize("name", cmake_lists.expected())
def test_cmake_lists_every_file(name):
    path, files = cmake_lists.expected()[name]
    listed = cmake_lists.listed(name, path)
    lines = [f"add:      {file}" for file in files if file not in listed]
    lines += [f"remove:   {file}" for file in listed if file not in files]
    if lines:
        advice = "or run: python Testing/Slicer/cmake_lists.py"
        pytest.fail("\n".join([f"In {name} of {path.relative_to(ROOT)}:", *lines, advice]), pytrace=False)


@pytest.mark.skipif(not shutil.which("cmake"), reason="CMake is not installed")
def test_the_installed_extension_loads_without_its_packages(tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "installed"
    # No compiler is needed, so none is looked for.
    compilers = [f"-DCMAKE_{kind}_COMPILER_{what}=1" for kind in ("C", "CXX") for what in ("WORKS", "FORCED")]
    options = [f"-DSlicer_DIR={HERE}", "-DBUILD_TESTING=ON", *compilers]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, *options], check=True)
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    modules = prefix / "qt-scripted-modules"
    assert sorted(path.name for path in modules.glob("*.py")) == ["AdaptiveMotion.py", "PopulationMotion.py"]
    assert library_found_from(modules, tmp_path) == modules
    command = [sys.executable, "-m", "MotionModelsLib", "--version"]
    assert subprocess.run(command, cwd=modules, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}).returncode == 0


def test_a_checkout_loads_without_its_packages(tmp_path):
    assert library_found_from(ROOT / "MotionModels", tmp_path) == ROOT
    assert not (ROOT / "MotionModels" / "__init__.py").exists()  # Slicer would not take the folder by drag and drop


def test_the_catalogue_entry_agrees_with_the_project():
    entry, cmake = json.loads((ROOT / "MotionModels.json").read_text()), (ROOT / "CMakeLists.txt").read_text()
    assert entry.keys() >= {"$schema", "category", "scm_url"}
    assert "project(MotionModels)" in cmake
    assert f'EXTENSION_HOMEPAGE "{entry["scm_url"].removesuffix(".git")}"' in cmake
    assert slicer.util.getModule("AdaptiveMotion").categories == [entry["category"]]
    for line in cmake.splitlines():
        if "${EXTENSION_HOMEPAGE}/" in line:
            assert (ROOT / line.split("}/")[1].rstrip('")')).is_file()


def test_the_packages_to_install_are_those_of_the_project():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lacking = [line for line in wanted if Requirement(line).name not in Dependencies.BUNDLED]
    assert sorted(Dependencies.REQUIREMENTS) == sorted(lacking)


@pytest.fixture
def installed(monkeypatch):
    """The versions in a Slicer 5.10 that has everything but OpenCV, and an old scikit-learn."""
    versions = {Requirement(line).name: "99" for line in Dependencies.REQUIREMENTS if "opencv" not in line}
    versions |= {"scikit-learn": "1.2", "numpy": "2.0.2", "scipy": "1.13.1"}

    def version(name):
        if name not in versions:
            raise Dependencies.metadata.PackageNotFoundError(name)
        return versions[name]

    monkeypatch.setattr(Dependencies.metadata, "version", version)
    Dependencies._version.cache_clear()
    yield versions
    Dependencies._version.cache_clear()


@pytest.mark.parametrize("agrees", [True, False])
def test_packages_are_installed_only_after_asking(desktop, adaptive, installed, monkeypatch, agrees):
    calls = []
    monkeypatch.setattr(slicer.util, "pip_install", calls.append)
    desktop.user.agrees = agrees
    click(adaptive.ui.startPhantomButton)
    missing = ["opencv-python-headless>=4.10.0.84", "scikit-learn>=1.5"]
    assert ", ".join(missing) in desktop.user.messages[0]
    assert calls == [[*missing, "numpy==2.0.2", "scipy==1.13.1"]] * agrees
    assert adaptive.logic.busy == agrees
    assert agrees or "cannot run without" in desktop.user.messages[1]
    checkExplained(adaptive)


def test_another_build_of_opencv_is_not_overwritten(installed):
    installed.update({"scikit-learn": "1.6", "opencv-contrib-python": "4.11.0.86"})
    assert Dependencies.missingPackages() == []
    installed["opencv-contrib-python"] = "4.5"
    Dependencies._version.cache_clear()
    assert Dependencies.missingPackages() == ["opencv-contrib-python>=4.10.0.84"]
