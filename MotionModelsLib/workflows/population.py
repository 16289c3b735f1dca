"""Build a population, personalise it for an image, and write an example cohort to try them on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np

from ..errors import InputError
from ..io.archive import read_archive
from ..io.images import read_volume, write_image
from ..io.output import claim_folder
from ..io.targets import Points, write_points
from ..phantoms.cohort import SimulatedSubject, simulate_subject
from ..population import METHODS
from ..population import model as models
from ..population import population as populations
from ..population.build import build_population
from ..population.jobs import Jobs
from ..population.personalise import personalise as personalise_image
from ..population.subject import MAX_SUBJECTS, check_volume, list_subjects
from ..population.surrogate import SignalOptions
from ..threads import one_blas_thread


def claim_file(path: Path, kind: str, overwrite: bool) -> None:
    """Refuse, before any work, to replace a file, unless asked to and it is of the same kind."""
    if path.exists():
        read_archive(path, kind, arrays=False)
        if not overwrite:
            raise InputError(f"{path}: already exists; choose another name, or replace it with --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Within this block, jobs run on the Dask cluster whose scheduler has this address, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'motionmodels[cluster]'") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    with client, joblib.parallel_config(backend="dask"):
        yield


def build(
    cohort: Path | str,
    out: Path | str,
    *,
    signal: SignalOptions | None = None,
    motion: str = "auto",
    jobs: Jobs | None = None,
    overwrite: bool = False,
) -> populations.Population:
    """Build and save a population. Unless ``jobs`` has its own, the cache is the folder ``<out>.cache``."""
    out, jobs, folders = Path(out), jobs or Jobs(), list_subjects(Path(cohort).absolute(), at_least=2)
    claim_file(out, populations.KIND, overwrite)
    private = jobs.cache is None
    jobs = jobs.with_cache(jobs.cache or out.with_name(f"{out.name}.cache"))
    with one_blas_thread():
        population = build_population(folders, signal or SignalOptions(), motion, jobs)
    population.save(out)
    if private:
        jobs.prune()
    return population


def personalise(
    population: Path | str,
    image: Path | str,
    out: Path | str,
    method: str = METHODS[0],
    *,
    neighbours: int = 3,
    overwrite: bool = False,
) -> models.SurrogateModel:
    """Make and save the model of one static exhale image."""
    claim_file(Path(out), models.KIND, overwrite)
    loaded, static = populations.load_population(population), check_volume(read_volume(image), image)
    with one_blas_thread():
        model = personalise_image(loaded, static, method, neighbours=neighbours, source=image)
    model.save(out)
    return model


def write_example(
    out: Path | str, *, subjects: int = 10, dynamics: int = 12, seed: int = 0, jobs: Jobs | None = None
) -> None:
    """Write a simulated COHORT to ``out/cohort``, and one more SUBJECT to ``out/new``."""
    if not (2 <= subjects <= MAX_SUBJECTS and 3 <= dynamics <= 1000 and seed >= 0):
        raise InputError(f"an example has 2 to {MAX_SUBJECTS} subjects, 3 to 1000 dynamics and a seed of 0 or more")
    out = claim_folder(out, ["example", subjects, dynamics, seed], finished=None)
    folders = [out / "new", *(out / "cohort" / f"subject{number:02d}" for number in range(1, subjects + 1))]

    def write(number: int, folder: Path) -> None:
        write_subject(simulate_subject(number, dynamics=dynamics, seed=seed), folder)

    (jobs or Jobs()).map("Simulating subjects", write, list(enumerate(folders)))


def write_subject(subject: SimulatedSubject, folder: Path) -> None:
    """Write a simulated subject as a SUBJECT folder, with ``points.csv`` and ``truth.npz``."""
    write_image(subject.static, folder / "static.nii.gz")
    write_image(subject.mask, folder / "mask.nii.gz")
    for number, dynamic in enumerate(subject.dynamics):
        write_image(dynamic, folder / "dynamic" / f"{number:02d}.nrrd")
    rows = np.column_stack([subject.times_s, subject.surrogate])
    np.savetxt(folder / "surrogate.csv", rows, "%.2f", ",", header="time_s,surrogate", comments="")
    write_points(Points([f"p{n}" for n in range(len(subject.points))], subject.points), folder / "points.csv")
    np.savez(folder / "truth.npz", rest=subject.points, ras=subject.tracks)
