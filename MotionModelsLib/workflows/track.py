"""Tracks a recording from start to end."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.slices import Recording, read_slices
from ..threads import one_blas_thread
from .folder import AlreadyFinishedError, read_summary
from .models import digest, digest_images
from .progress import Progress, silent
from .session import Session, TrackingOptions

_FINGERPRINT_FRAMES = 8


def track(
    slices: Path | str | Recording,
    out: Path | str,
    options: TrackingOptions | None = None,
    *,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the results of a recording into ``out`` and return the summary.

    An interrupted run of the same inputs is carried on, and a finished one is left as it is. ``progress`` is called
    with the numbers of frames done and in all.
    """
    options = options or TrackingOptions()
    recording = slices if isinstance(slices, Recording) else read_slices(Path(slices))
    if options.points_frame >= len(recording):
        raise InputError(f"--points-frame: there is no frame {options.points_frame} among {len(recording)} frames")
    with one_blas_thread():
        try:
            session = Session(options, out, source=_fingerprint(recording))
        except AlreadyFinishedError:
            return read_summary(Path(out))
        with session:
            for index in range(session.frames, len(recording)):
                session.process(recording[index])
                session.learn()
                progress(index + 1, len(recording))
            return session.close(extra={"timing": recording.timing, "timed": recording.timed})


def _fingerprint(recording: Recording) -> str:
    """All of the timing and layout, and the pixels of a few frames spread through the recording."""
    step = -(-len(recording) // _FINGERPRINT_FRAMES)
    images = [recording[index].image for index in range(0, len(recording), step)]
    return digest([recording.times_s, recording.plane_of, digest_images(images)])
