import csv

import numpy as np
import pytest

from MotionModelsLib.adaptive.tracker import Estimate, Status, Tracker
from MotionModelsLib.geometry import Frame, Grid, Image, LinearMotion, MotionBasis
from MotionModelsLib.io.images import write_image
from MotionModelsLib.io.recording import RecordingWriter
from MotionModelsLib.workflows import models

GRID = Grid.around([[-60, -60, -60], [60, 60, 60]], 10)
BASIS = MotionBasis(GRID, np.broadcast_to([0, 0, 1], (1, *GRID.shape, 3)))
PLANE = Grid((16, 16, 1), [0, 60, 60], [[0, 0, 5], [-8, 0, 0], [0, -8, 0]])
ANATOMY = Image(GRID, np.exp(-np.sum(GRID.points() ** 2, -1) / 1800).astype(np.float32))


class Reader(Tracker):
    """Reads off a slice's first pixel how far all tissue has descended, and off its second whether it is blank.

    Without a reference, its idea of rest shifts with every lesson, as that of a model that finds exhale does.
    """

    def __init__(self, reference=None, *, adapt=True):
        self.adapt, self.given, self.version, self.taught, self._last = adapt, reference is not None, 0, [], None

    def estimate(self, frame):
        self._last = frame
        if frame.image.array[0, 0, 1]:
            return Estimate(frame.time_s, Status.BLANK)
        motion = self.revisit(frame)
        return Estimate(frame.time_s, Status.OK if motion else Status.CALIBRATING, motion)

    def learn(self):
        self.taught.append(self._last.time_s)
        self.version += 1

    def revisit(self, frame):
        depth_mm = frame.image.array[0, 0, 0] + (0 if self.given else np.sin(self.version))
        if self.calibration < 1:
            return None
        return LinearMotion(BASIS, np.array([depth_mm]), lambda at: np.where(at[..., 0] < 50, 1.0, np.inf))

    @property
    def calibration(self):
        return min(self.version / 5, 1)

    def reference(self):
        return ANATOMY if self.calibration == 1 else None

    def state(self):
        return {"version": np.array(self.version), "given": np.array(self.given)}

    @classmethod
    def from_state(cls, state):
        tracker = cls()
        tracker.version, tracker.given = int(state["version"]), bool(state["given"])
        return tracker


class Bench:
    """Inputs whose true motion is known exactly, in a temporary folder."""

    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        self.reference, self.points = folder / "reference.nrrd", folder / "points.csv"
        write_image(ANATOMY, self.reference)
        self.points.write_text("label,r,a,s\ntumour,0,5,10\nvessel,4,-20,-8\n")
        self.given = {"reference": self.reference, "points": self.points}

    @staticmethod
    def depth(times_s):
        return 12 * np.sin(np.pi * (np.asarray(times_s) + 1) / 4.1) ** 2

    def frame(self, time_s, *, blank=False, drift_mm=0.0):
        pixels = ANATOMY.sample(PLANE.points())
        pixels[0, 0, :2] = self.depth(time_s) + drift_mm, blank
        return Frame(Image(PLANE, pixels), float(time_s))

    def frames(self, count):
        return [self.frame(index * 0.2) for index in range(count)]

    def record(self, frames, name="slices"):
        with RecordingWriter(self.folder / name) as writer:
            for frame in frames:
                writer.write(frame)
        return self.folder / name

    @staticmethod
    def feed(session, frames):
        updates = []
        for frame in frames:
            updates.append(session.process(frame))
            session.learn()
        return updates

    def rows(self, name="points.csv"):
        with (self.out / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "_tracker_class", lambda method: Reader)
    return Bench(tmp_path)


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("MotionModelsLib.workflows.results.Outcome._write_pictures", lambda *_: None)


@pytest.fixture(scope="session")
def contents():
    return lambda folder: {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
