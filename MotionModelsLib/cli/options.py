"""The options that several commands share."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from ..workflows.options import METHODS, TrackingOptions

if TYPE_CHECKING:
    from ..io.slices import Recording


def add_tracking_options(parser: argparse.ArgumentParser) -> None:
    """Add one option for each field of :class:`TrackingOptions`."""
    add = parser.add_argument_group("tracking").add_argument
    add("--reference", metavar="PATH", help="exhale slices or one volume (default: built from the stream)")
    add("--points", metavar="FILE", help="points to follow: CSV label,r,a,s or Slicer markups")
    add("--structures", metavar="FILE", help="structures to follow: a label map, segmentation or RTSTRUCT")
    add("--points-frame", type=int, metavar="N", help="without a reference, the frame that targets lie on (default 0)")
    add("--method", choices=METHODS, help="the motion model (default %(default)s)")
    add("--no-adapt", dest="adapt", action="store_false", help="freeze the model after calibration")
    add("--ahead-ms", type=float, metavar="N", help="also forecast this far ahead, and gate on the forecast")
    add("--prior", metavar="MODEL", help="start from a saved, fitted or personalised model")
    add("--on-reference", action="store_true", help="targets lie on the reference that the --prior built for itself")
    add = parser.add_argument_group("advisory gate and drift").add_argument
    add("--gate", action="append", metavar="LABEL", help="a target that the gate watches; repeatable (default: all)")
    add("--gate-margin-mm", type=float, metavar="MM", help="margin around each target as drawn (default %(default)s)")
    add("--gate-share", type=float, metavar="SHARE", help="share of a structure allowed outside (default %(default)s)")
    add("--drift-alarm-mm", type=float, metavar="MM", help="baseline drift that raises the alarm (default %(default)s)")
    parser.set_defaults(**{field.name: field.default for field in fields(TrackingOptions)} | {"gate": []})


def tracking_options(arguments: argparse.Namespace) -> TrackingOptions:
    """The options that were parsed."""
    return TrackingOptions(**{field.name: getattr(arguments, field.name) for field in fields(TrackingOptions)})


def add_slices_options(parser: argparse.ArgumentParser, name: str = "slices") -> None:
    """Add SLICES, which the name ``--slices`` makes optional, and the options that say how to read it."""
    parser.add_argument(name, type=Path, metavar="SLICES", help="a folder of DICOM or image files, or one file")
    add = parser.add_argument_group("reading SLICES").add_argument
    add("--series", metavar="NAMES", help="the DICOM series to read, with commas between")
    add("--frame-period", type=float, metavar="SECONDS", help="the time between frames, in place of the files' times")
    add("--time-axis", choices=("i", "j", "k"), help="the axis of a 3D file that is time")


def open_slices(arguments: argparse.Namespace) -> "Recording":
    """The recording that :func:`add_slices_options` describes."""
    from ..io.slices import read_slices

    return read_slices(
        arguments.slices, series=arguments.series, period_s=arguments.frame_period, time_axis=arguments.time_axis
    )
