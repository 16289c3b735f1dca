"""Makes, saves and opens the trackers of every method."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..adaptive.tracker import Tracker
from ..clinic.states import Snapshot
from ..errors import InputError
from ..geometry import Array, Image, MotionPrior
from ..geometry.packing import nest, unnest
from ..io.archive import read_archive, reading_entries, write_archive
from .options import METHODS, TrackingOptions

KIND = "live-model"


@dataclass
class Model:
    """A tracker, and what says where targets lie in it.

    ``reference`` is the digest of the reference that it was given, and empty if it built its own from the stream.
    In that case ``drawn`` is the slice on which the targets with the digest ``targets`` were drawn.
    """

    tracker: Tracker
    method: str
    reference: str = ""
    targets: str = ""
    drawn: Snapshot | None = field(default=None, repr=False)

    def contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its metadata and arrays, for an archive."""
        arrays = nest("tracker", self.tracker.state()) | nest("drawn", self.drawn.arrays() if self.drawn else {})
        return {"method": self.method, "reference": self.reference, "targets": self.targets}, arrays

    def save(self, path: Path | str) -> None:
        """Write an ``.mmodel`` file atomically."""
        write_archive(Path(path), KIND, *self.contents())


def digest(parts: Iterable[Any]) -> str:
    """A fingerprint of arrays and text, from which neither can be recovered."""
    sha = hashlib.sha256()
    for part in parts:
        sha.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return sha.hexdigest()


def digest_images(images: Sequence[Image]) -> str:
    """The fingerprint of images' pixels and geometry."""
    return digest(part for image in images for part in (image.array, image.grid.matrix))


def model_from(path: Path | str, metadata: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """The model whose :meth:`Model.contents` were read from ``path``."""
    if metadata.get("method") not in METHODS:
        raise InputError(f"{path}: the model's method, {metadata.get('method')!r}, is unknown to this release")
    with reading_entries(path):
        tracker = _tracker_class(metadata["method"]).from_state(unnest("tracker", arrays))
        drawn = Snapshot.from_arrays(part) if (part := unnest("drawn", arrays)) else None
        return Model(tracker, metadata["method"], metadata["reference"], metadata["targets"], drawn)


def open_model(path: Path | str, reference: Sequence[Image] | None = None) -> Model:
    """A saved live model, or a new one that starts from a fitted or personalised model.

    Given a reference other than its own, a saved model too serves only as the prior of a new one.
    """
    archive = read_archive(Path(path))
    if archive.kind != KIND:
        from ..population.model import load_model

        return _from_prior(load_model(path).prior(), reference)
    model = model_from(path, archive.metadata, archive.arrays)
    if reference is None or digest_images(reference) == model.reference:
        return model
    if (prior := getattr(model.tracker, "prior", lambda: None)()) is None:
        raise InputError(f"{path}: this model cannot be moved to another reference; leave out --reference")
    return _from_prior(prior, reference)


def load_tracker(path: Path | str) -> Tracker:
    """The tracker of a saved, fitted or personalised model."""
    return open_model(path).tracker


def start_model(options: TrackingOptions, reference: Sequence[Image] | None) -> Model:
    """The model that the options ask for. A saved model brings its own method."""
    if options.prior is None:
        coronal = {} if options.method == "lowrank" else {"coronal": options.method == "manifold"}
        tracker = _tracker_class(options.method)(reference, adapt=options.adapt, **coronal)
        return Model(tracker, options.method, digest_images(reference) if reference else "")
    model = open_model(Path(options.prior), reference)
    if options.method not in ("lowrank", model.method):
        raise InputError(f"{options.prior}: this model is for --method {model.method}, not {options.method}")
    model.tracker.adapt = options.adapt
    return model


def _from_prior(prior: MotionPrior, reference: Sequence[Image] | None) -> Model:
    tracker = _tracker_class("lowrank")(reference, prior=prior)
    return Model(tracker, "lowrank", digest_images(reference or [prior.reference]))


def _tracker_class(method: str) -> Any:
    if method == "lowrank":
        from ..adaptive.lowrank.tracker import LowRankTracker

        return LowRankTracker
    from ..adaptive.manifold.tracker import ManifoldTracker

    return ManifoldTracker
