"""``motionmodels export``"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...errors import InputError
from ..options import add_slices_options, open_slices
from ..surrogates import add_signal_options, signal_options

if TYPE_CHECKING:
    from ...workflows.moments import Moments

_SUFFIXES = {"fields": "", "dicom": "", "transforms": ".seq.nrrd", "volumes": ".seq.nrrd", "scene": ".mrb"}
_ONLY_FOR = {"points": "scene", "structures": "scene", "dicom_reference": "dicom"}


def _frames(text: str) -> slice:
    try:
        parts = [int(part) if part else None for part in text.split(":", 2)]
        if parts[2:] and parts[2] is not None and parts[2] < 1:
            raise ValueError
        return slice(*parts) if len(parts) > 1 else slice(int(text), int(text) + 1 or None)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected N or START:STOP[:STEP], not {text!r}") from None


def register(commands: Any) -> None:
    """Add the command."""
    parser = commands.add_parser(
        "export",
        help="write motion as ITK fields, Slicer sequences or scenes, or DICOM registrations",
        description="Write the dense motion of a run, or of a model under slices or a surrogate, for other programs.",
    )
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="the folder that track or live wrote, or a .mmodel file")
    add("--format", choices=_SUFFIXES, default="fields", help="default %(default)s")
    add("--out", type=Path, required=True, metavar="PATH", help="a new folder (fields, dicom), .seq.nrrd or .mrb")
    add("--frames", type=_frames, default=slice(None), metavar="A:B:STEP", help="one frame, or A up to but not B")
    add("--spacing-mm", type=float, metavar="MM", help="the voxel size (default: the model's own)")
    add("--points", type=Path, metavar="FILE", help="scene: points to show, placed as for track")
    add("--structures", type=Path, metavar="FILE", help="scene: structures to show, placed as for track")
    add("--dicom-reference", type=Path, metavar="PATH", help="dicom: the reference's images, whose study to join")
    add("--overwrite", action="store_true", help="replace an existing .seq.nrrd or .mrb")
    add("--surrogate", type=Path, metavar="CSV", help="a signal that drives a fitted or personalised model")
    add_signal_options(parser)
    add("--exhale", type=float, metavar="VALUE", help="the signal at rest (default: found from the signal)")
    add("--inhale", type=float, metavar="VALUE", help="the signal in a full breath, where its range is calibrated")
    add_slices_options(parser, "--slices")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Export, and say how many frames were written and left out."""
    _check(arguments)
    from ...io.targets import read_points, read_structures
    from ...workflows.export import Export
    from ..bar import progress_bar

    extras: list[Any] = [arguments.dicom_reference] if arguments.format == "dicom" else []
    if arguments.format == "scene":
        extras = [
            read_points(arguments.points) if arguments.points else None,
            read_structures(arguments.structures) if arguments.structures else [],
        ]
    moments = _moments(arguments)
    with progress_bar("writing", "frame") as progress:
        count = getattr(Export(moments, arguments.spacing_mm, progress), arguments.format)(arguments.out, *extras)
    print(f"Wrote {count} frames to {arguments.out}")
    if moments.untrusted:
        cause = "beyond the model's range" if arguments.surrogate else "flagged, or from before a lasting shift"
        print(
            f"warning: {moments.untrusted} frames had no trusted motion ({cause}) and were left out; "
            f"the first written is frame {moments.frames[0]}"
        )
    if count < len(moments.frames):
        print(f"warning: {len(moments.frames) - count} frames shared their time with another and were left out")


def _check(arguments: argparse.Namespace) -> None:
    """Refuse before any work what would be refused after it."""
    out, suffix = arguments.out, _SUFFIXES[arguments.format]
    if not out.name.endswith(suffix):
        raise InputError(f"{out}: for --format {arguments.format} the name must end with {suffix}")
    if suffix and out.exists() and not arguments.overwrite:
        raise InputError(f"{out}: already exists; choose another name, or pass --overwrite")
    if not suffix and out.name.endswith((".nrrd", ".mrb", ".dcm", ".mha", ".nii", ".gz")):
        raise InputError(f"{out}: --format {arguments.format} writes a folder, with a file for each frame")
    if not suffix and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out}: already exists and is not an empty folder; choose another name")
    for option, form in _ONLY_FOR.items():
        if getattr(arguments, option) and arguments.format != form:
            raise InputError(f"--{option.replace('_', '-')} is for --format {form}")
    if not arguments.source.exists():
        raise InputError(f"{arguments.source}: no such file or folder")
    if arguments.source.is_dir() and arguments.surrogate:
        raise InputError(f"{arguments.source}: is a folder; --surrogate drives a fitted or personalised .mmodel file")
    if not arguments.source.is_dir() and bool(arguments.slices) == bool(arguments.surrogate):
        raise InputError(f"{arguments.source}: a model needs either --slices or --surrogate to move it")


def _moments(arguments: argparse.Namespace) -> "Moments":
    from ...workflows import moments
    from ..bar import progress_bar

    if arguments.surrogate:
        return moments.of_signal(arguments.source, arguments.surrogate, signal_options(arguments), arguments.frames)
    recording = open_slices(arguments) if arguments.slices else None
    with progress_bar("estimating") as progress:
        if recording is None or arguments.source.is_dir():
            return moments.of_run(arguments.source, recording, arguments.frames, progress)
        return moments.of_slices(arguments.source, recording, arguments.frames, progress)
