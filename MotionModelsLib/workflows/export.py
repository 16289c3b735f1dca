"""Writes motion in the formats that other programs read."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np

from ..clinic.anatomy import envelope, evaluate
from ..errors import InputError
from ..geometry import Grid, Image, LinearMotion, Motion, MotionBasis, PullField
from ..io import limits, sequences
from ..io.fields import write_field
from ..io.images import write_image
from ..io.output import atomic_folder
from ..io.targets import Points, Structure
from .moments import Moments
from .progress import Progress, silent

_SCENE_BYTES = 2**30  # a scene is built in memory, and Slicer loads all of it


@dataclass(frozen=True)
class Export:
    """The writers of each format. Each writes atomically and returns the number of frames written.

    With ``spacing_mm``, fields or volumes are resampled to that voxel size.
    """

    moments: Moments
    spacing_mm: float | None = None
    progress: Progress = silent

    def fields(self, out: Path | str) -> int:
        """A new folder with an ITK displacement field per frame, ``times.csv`` and ``reference.nrrd``."""
        grid = self._grid(self.moments.motions[-1].grid, out, 12)
        names = [f"field-{frame:06d}.nrrd" for frame in self.moments.frames]
        with atomic_folder(out) as folder:
            write_image(self.moments.reference, folder / "reference.nrrd")
            for name, field in zip(names, self._fields(grid), strict=True):
                write_field(field, folder / name)
            self._write_times(folder, names)
        return len(names)

    def dicom(self, out: Path | str, reference: Path | str | None = None) -> int:
        """A new folder with a Deformable Spatial Registration per frame, in the study of the DICOM ``reference``."""
        from ..io.dicom.registration import RegistrationSeries

        grid, series = self._grid(self.moments.motions[-1].grid, out, 12), RegistrationSeries(reference)
        names = [f"registration-{frame:06d}.dcm" for frame in self.moments.frames]
        with atomic_folder(out) as folder:
            for name, frame, field in zip(names, self.moments.frames, self._fields(grid), strict=True):
                series.write(field, folder / name, f"Frame {frame}. Research software, not a medical device.")
            self._write_times(folder, names)
        return len(names)

    def transforms(self, out: Path | str) -> int:
        """A Slicer transform sequence."""
        apart = self._apart()
        grid = apart._grid(self.moments.motions[-1].grid, out, 12, limits.MAX_IMAGE_BYTES)
        sequences.write_transform_sequence(apart._fields(grid), apart.moments.times_s, out)
        return len(apart.moments.frames)

    def volumes(self, out: Path | str) -> int:
        """A Slicer volume sequence of the reference as it moves."""
        apart, reference = self._apart(), self.moments.reference
        grid = apart._grid(reference.grid, out, 4, limits.MAX_IMAGE_BYTES)
        images = (_warped(reference, field, grid) for field in apart._fields(None))
        sequences.write_volume_sequence(images, apart.moments.times_s, out)
        return len(apart.moments.frames)

    def scene(self, out: Path | str, points: Points | None = None, structures: Sequence[Structure] = ()) -> int:
        """A Slicer scene in which the reference and the targets breathe. Targets lie where ``track`` expects them."""
        if Path(out).suffix != ".mrb":
            raise InputError(f"{out}: the name must end with .mrb")
        try:
            from MotionModelsSlicer.Scene import writeScene
        except ImportError as error:
            raise InputError(f"{out}: a scene needs slicer-core: pip install 'motionmodels[scene]'") from error
        apart, drawn_in = self._apart(), self.moments.drawn_in
        grid = apart._grid(self.moments.motions[-1].grid, out, 12, _SCENE_BYTES)
        if drawn_in is not None:
            points = points and Points(points.labels, points.ras + drawn_in.pull(points.ras))
            structures = [Structure(one.label, _at_rest(one.mask, drawn_in)) for one in structures]
        times_s = apart.moments.times_s
        writeScene(out, self.moments.reference, points, times_s, list(apart._fields(grid)), structures)
        return len(times_s)

    def _apart(self) -> "Export":
        """Only the first of the frames that share a time, as simultaneous slices do."""
        moments, kept = self.moments, [0]
        for at, time_s in enumerate(moments.times_s):
            if time_s - moments.times_s[kept[-1]] >= sequences.MIN_STEP_S:
                kept.append(at)
        frames, motions = [moments.frames[at] for at in kept], [moments.motions[at] for at in kept]
        return replace(self, moments=replace(moments, frames=frames, times_s=moments.times_s[kept], motions=motions))

    def _grid(self, own: Grid, out: Path | str, voxel_bytes: int, most_bytes: float = np.inf) -> Grid:
        """The grid to write on, once it is known that the result will fit."""
        if self.spacing_mm is not None and not 0.1 <= self.spacing_mm <= 100:
            raise InputError(f"--spacing-mm must be from 0.1 to 100, not {self.spacing_mm:g}")
        grid = own if self.spacing_mm is None else own.with_spacing(self.spacing_mm)
        limits.check_image_size(out, grid.size, voxel_bytes)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        needed, free = (
            prod(grid.size) * voxel_bytes * len(self.moments.frames),
            shutil.disk_usage(Path(out).parent).free,
        )
        if needed > min(most_bytes, free):
            room = (
                f"the limit is {most_bytes / 2**30:g} GiB" if most_bytes < free else f"{free / 2**30:.1f} GiB is free"
            )
            raise InputError(
                f"{out}: {len(self.moments.frames)} frames would take {needed / 2**30:.1f} GiB, and {room}; "
                "choose fewer with --frames, or a larger --spacing-mm"
            )
        return grid

    def _fields(self, grid: Grid | None) -> Iterator[PullField]:
        for done, motion in enumerate(self.moments.motions):
            self.progress(done + 1, len(self.moments.motions))
            field = motion.field()
            if grid is not None and not grid.matches(field.grid, 1e-6):
                field = PullField(grid, evaluate(field.sample, grid))
            yield field

    def _write_times(self, folder: Path, names: list[str]) -> None:
        rows = zip(names, self.moments.frames, self.moments.times_s.round(6).tolist(), strict=True)
        text = "".join(f"{name},{frame},{time_s}\n" for name, frame, time_s in rows)
        (folder / "times.csv").write_bytes(f"file,frame,time_s\n{text}".encode())


def _warped(reference: Image, field: PullField, grid: Grid) -> Image:
    return Image(grid, evaluate(lambda points: reference.sample(field.map(points)), grid))


def _at_rest(mask: Image, drawn_in: Motion) -> Image:
    """A mask that was drawn on the anatomy under a motion, on the reference: its envelope under no motion."""
    grid = drawn_in.grid
    still = LinearMotion(MotionBasis(grid, np.zeros((1, *grid.shape, 3))), np.zeros(1), drawn_in.radius95)
    return envelope(mask, [still], drawn_in)
