"""Times the Slicer panels on the test suite's stand-in for the application. Rendering is left out.

``latency``: from a slice's last byte to the transform node, and the main thread's time for each update.
``adaptive``, ``population``: the longest time for which each action keeps the event loop waiting.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import motionmodels

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "Testing" / "Slicer"), str(ROOT / "MotionModels")]

import slicer  # noqa: E402
from standin import Desktop  # noqa: E402
from standin.driving import choose, click  # noqa: E402

from MotionModelsLib.geometry import Image  # noqa: E402
from MotionModelsLib.phantoms.scanner import ScanSettings, simulate  # noqa: E402
from MotionModelsSlicer import Nodes  # noqa: E402

FIGURES = ("last byte to transform node", "main thread per update", "the same in CPU time")


def timed(work: Callable[[], Any]) -> np.ndarray:
    """How long a call takes in ms: by the clock, and leaving out time that a busy machine gave to other processes."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall = time.perf_counter() - wall
    return 1e3 * np.array([wall, min(wall, time.process_time() - cpu)])


def turn() -> None:
    """One turn of the event loop. The sleep counts, since a thread can keep the interpreter past its end."""
    slicer.app.processEvents()
    time.sleep(0.001)


def spin(panel: Any, done: Callable[[], Any]) -> np.ndarray:
    """Run the event loop until ``done`` or the end of the panel's job, and return its longest turn."""
    longest = np.zeros(2)
    while not done() and panel.logic.busy:
        longest = np.maximum(longest, timed(turn))
    if panel.logic.job and panel.logic.job.error:
        raise panel.logic.job.error
    return longest


def hold(name: str, panel: Any, action: Callable[[], Any], done: Callable[[], Any] = lambda: False) -> None:
    """Print the longest hold from an action until its job ends, or ``done``."""
    start = time.perf_counter()
    longest = np.maximum(timed(action), spin(panel, done))
    print(f"  {name:34}{longest[0]:8.1f}{longest[1]:8.1f}{time.perf_counter() - start:9.1f}", flush=True)


def latency(folder: Path, seconds: float) -> None:
    """288×264 slices at 20 a second from another process, with 200 points, while the model learns."""
    from MotionModelsLib.workflows.phantom import write_phantom

    scan = ScanSettings(
        frames=max(int(20 * seconds), 300), rate_hz=20, matrix=(288, 264), pixel_mm=1.4, point_count=200
    )
    write_phantom(scan, folder / "scan")
    panel, phantom = slicer.util.getModuleWidget("AdaptiveMotion"), simulate(scan)
    logic, delays, steps = panel.logic, [], []
    logic.settings.listen, logic.settings.port, logic.settings.referencePath = True, 0, folder / "scan" / "reference"
    logic.settings.targets = [Nodes.addPoints(slicer.mrmlScene, "points", phantom.labels, phantom.points)]
    logic.settings.source, logic.settings.slicesPath, logic.settings.speed = "files", folder / "scan" / "slices", 0
    calibration = logic.start()
    spin(panel, lambda: logic.state and logic.state.status == "ok")
    logic.stop()
    calibration.wait()
    logic.settings.source = "scanner"
    job = logic.start()
    spin(panel, lambda: logic.state and logic.state.port)
    transform = logic.outputs.transform
    transform.AddObserver(transform.TransformModifiedEvent, lambda *_: delays.append(logic.state.age_s))
    command = motionmodels("replay", folder / "scan" / "slices", "--connect", f"127.0.0.1:{logic.state.port}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as scanner:
        spin(panel, lambda: len(delays) >= 20 or scanner.poll() is not None)
        delays.clear()
        while scanner.poll() is None and job.running:
            shown, step = len(delays), timed(slicer.app.processEvents) / 1e3
            if len(delays) > shown:
                steps.append(step)
            time.sleep(0.0005)
    print(f"{len(delays)} updates; {logic.state.skipped} of {logic.state.received} slices skipped")
    for name, values in zip(FIGURES, [delays, *np.transpose(steps)], strict=True):
        print(f"  {name:30} median {1e3 * np.median(values):5.1f} ms, p99 {1e3 * np.percentile(values, 99):5.1f} ms")
    first, *_, last = (1e3 * np.median(part) for part in np.array_split(np.array(steps)[:, 1], 10))
    print(f"  CPU time per update: {first:.1f} ms in the first tenth, {last:.1f} ms in the last")
    slicer.mrmlScene.Clear()


def enlarged(image: Image, factor: int) -> Image:
    """The image with ``factor`` times the voxels."""
    grid = image.grid.with_spacing(image.grid.spacing / factor ** (1 / 3))
    planes = [image.resampled(grid.plane(k)).array.astype(image.array.dtype) for k in range(grid.size[2])]
    return Image(grid, np.concatenate(planes))


def adaptive_holds(desktop: Desktop, factor: int) -> None:
    """Every action of AdaptiveMotion, with ``factor`` times the voxels, points and recorded frames."""
    panel, scene = slicer.util.getModuleWidget("AdaptiveMotion"), slicer.mrmlScene
    ui, logic, settings = panel.ui, panel.logic, panel.logic.settings
    hold("try the phantom", panel, lambda: click(ui.startPhantomButton), lambda: logic.state and logic.state.frame > 2)
    hold("close the scene during a run", panel, scene.Clear)
    scan = simulate(ScanSettings(point_count=200 * factor))
    volume = Nodes.addVolume(scene, "plan", enlarged(scan.anatomy, factor))
    masks = [(name, enlarged(scan.structures[name], factor)) for name in ("tumour", "liver")]
    targets = [
        Nodes.addPoints(scene, "points", scan.labels, scan.points),
        Nodes.addSegmentation(scene, "organs", masks),
    ]
    settings.source, settings.speed, settings.keptFrames = "phantom", 0, 100 * factor
    settings.phantom = {"frames": 20_000}
    settings.reference, settings.targets = volume, targets
    dose = scan.anatomy.resampled(scan.anatomy.grid.with_spacing(4))
    settings.doseVolume = Nodes.addVolume(scene, "dose", enlarged(dose, factor))
    hold(
        "start and calibrate", panel, lambda: click(ui.startButton), lambda: logic.state and logic.state.status == "ok"
    )
    frame, settings.frozen = logic.state.frame, True  # the slices come faster, which is harder on the panel
    hold("track", panel, lambda: None, lambda: logic.state.frame > frame + 100 * factor)
    hold("pause", panel, lambda: click(ui.pauseButton), lambda: logic.state.saves > 2 and ui.resumeButton.enabled)
    hold("resume", panel, lambda: click(ui.resumeButton), lambda: logic.state.status == "ok")
    hold("stop", panel, lambda: click(ui.stopButton))
    hold("play back", panel, lambda: click(ui.playback))
    hold("seek", panel, lambda: ui.seeker.setSelectedItemNumber(5))
    for result in ("Motion-compensated", "Mid-position", "envelope", "radius"):
        choose(ui.result, result)
        hold(f"load {result}", panel, lambda: click(ui.loadResultButton))
    hold("accumulate", panel, lambda: click(ui.accumulateButton))
    desktop.user.paths = [desktop.folder / f"{factor}.mmodel", desktop.folder / f"{factor}.seq.nrrd"]
    settings.exportFrames = f"{frame}:{frame + 10}"
    hold("save the model", panel, lambda: click(ui.saveModelButton))
    hold("export", panel, lambda: click(ui.exportButton))
    settings.source, settings.slicesPath = "files", logic.engine.out / "recording"
    hold("inspect", panel, lambda: click(ui.inspectButton))
    scene.Clear()


def population_holds(desktop: Desktop, factor: int) -> None:
    """Every action of PopulationMotion, with ``factor`` times the voxels."""
    from MotionModelsSlicer.Inputs import volumeReader

    panel = slicer.util.getModuleWidget("PopulationMotion")
    ui, settings = panel.ui, panel.logic.settings
    hold("example, build and personalise", panel, lambda: panel.logic.runExample(subjects=4, dynamics=6))
    hold("show the atlas", panel, lambda: click(ui.showAtlasButton))
    # The example's patient is coarse; a clinical volume has some thirty times its voxels.
    settings.volume = Nodes.addVolume(
        slicer.mrmlScene, "patient", enlarged(volumeReader(settings.volume)(), 30 * factor)
    )
    hold("personalise", panel, lambda: click(ui.personaliseButton))
    hold("move the slider", panel, lambda: ui.depth.setValue(80))
    hold("make one breath", panel, lambda: click(ui.makeBreathButton))
    desktop.user.paths = [desktop.folder / f"patient-{factor}.mmodel"] * 2
    hold("save the model", panel, lambda: click(ui.saveModelButton))
    hold("open a model", panel, lambda: click(ui.openModelButton))
    hold("use in AdaptiveMotion", panel, lambda: click(ui.handOverButton))
    slicer.mrmlScene.Clear()


def main() -> None:
    """Run the chosen parts."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["latency", "adaptive", "population"], help="%(default)s")
    parser.add_argument("--seconds", type=float, default=60, help="how long to stream; at least 15")
    parser.add_argument("--factors", type=int, nargs="+", default=[1, 10], help="input sizes, times the usual")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        desktop = Desktop(Path(folder))
        slicer.util.loadUI(str(ROOT / "Resources" / "UI" / "PopulationMotion.ui")).grab()  # Slicer's Qt is warm
        for name in ("AdaptiveMotion", "PopulationMotion"):
            desktop.module(name)  # as when Slicer starts
            wall, cpu = timed(partial(slicer.util.getModuleWidget, name))
            print(f"opening {name}: {wall:.0f} ms, or {cpu:.0f} ms of CPU")
        try:
            for name, holds in (("adaptive", adaptive_holds), ("population", population_holds)):
                for factor in arguments.factors if name in arguments.parts else ():
                    print(f"{f'{name}, {factor}× the usual size':36} hold ms  CPU ms  whole s")
                    holds(desktop, factor)
            if "latency" in arguments.parts:
                latency(Path(folder), arguments.seconds)
        finally:
            desktop.quit()


if __name__ == "__main__":
    main()
