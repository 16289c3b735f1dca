"""Fit a motion model to a subject's own 4D-MR or 4D-CT."""

from pathlib import Path

from ..population.correspondence import fitted_model
from ..population.dynamics import aligned, register_dynamics
from ..population.jobs import Jobs
from ..population.model import KIND, SurrogateModel
from ..population.subject import read_subject
from ..population.surrogate import SignalOptions
from ..threads import one_blas_thread
from .population import claim_file


def fit(
    folder: Path | str,
    out: Path | str,
    *,
    signal: SignalOptions | None = None,
    motion: str = "auto",
    jobs: Jobs | None = None,
    overwrite: bool = False,
) -> SurrogateModel:
    """Make and save the model of a SUBJECT folder."""
    claim_file(Path(out), KIND, overwrite)
    with one_blas_thread():
        subject = aligned(read_subject(Path(folder), signal or SignalOptions()))
        model = fitted_model(subject, register_dynamics(subject, motion, jobs or Jobs()))
    model.save(out)
    return model
