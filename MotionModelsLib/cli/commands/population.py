"""``motionmodels population``: motion models personalised from a cohort."""

import argparse
from pathlib import Path
from typing import Any

from ...population import METHODS
from ..surrogates import add_job_options, add_registration_options, positive, running, say, signal_options


def register(subparsers: Any) -> None:
    """Add the command and its actions."""
    summary = "build a population from a cohort, and personalise it with one static image"
    parser = subparsers.add_parser("population", help=summary, description=summary)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def action(name: str, run: Any, summary: str) -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        return parser

    _build_options(action("build", _build, "register a cohort's images, and save its atlas and motion"))
    _personalise_options(action("personalise", _personalise, "make a motion model from one static exhale image"))
    _evaluate_options(action("evaluate", _evaluate, "compare the methods on a cohort, leaving one subject out"))
    _example_options(action("example", _example, "write a small simulated cohort, and one new subject"))


def _cohort_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cohort", type=Path, metavar="COHORT", help="a folder of subject folders")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where finished steps are kept (default: by --out)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add_registration_options(parser)


def _build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the .mmpop file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier population")
    _cohort_options(parser)


def _personalise_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("population", type=Path, metavar="FILE", help="a built population")
    add("image", type=Path, metavar="IMAGE", help="a static exhale volume: a file or a DICOM folder")
    add("--out", type=Path, required=True, metavar="MODEL", help="the .mmodel file to write")
    add("--overwrite", action="store_true", help="replace an earlier model")
    add("--method", choices=METHODS, default=METHODS[0], help="default: %(default)s; the rest follow Peressutti 2014")
    add("--neighbours", type=positive, default=3, metavar="K", help="for naf and anatomy (default: %(default)s)")
    add_job_options(parser)


def _evaluate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--neighbours", type=positive, default=3, metavar="K", help="for naf and anatomy (default: %(default)s)")
    _cohort_options(parser)


def _example_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", type=Path, metavar="DIR", help="a new or empty folder, which gets cohort/ and new/")
    add("--subjects", type=positive, default=10, metavar="N", help="in the cohort (default: %(default)s)")
    add("--dynamics", type=positive, default=12, metavar="N", help="volumes a subject (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N", help="chooses the people")
    add_job_options(parser)


def _build(arguments: argparse.Namespace) -> None:
    from ...workflows.population import build, cluster

    settings = {"signal": signal_options(arguments), "motion": arguments.motion, "overwrite": arguments.overwrite}
    with cluster(arguments.scheduler), running(arguments) as jobs:
        population = build(arguments.cohort, arguments.out, jobs=jobs, **settings)
    say(arguments, f"Wrote {arguments.out}: {len(population)} subjects")


def _personalise(arguments: argparse.Namespace) -> None:
    from ...workflows.population import personalise

    paths = arguments.population, arguments.image, arguments.out
    with running(arguments) as jobs:
        jobs.progress("Personalising", 0, 1)
        model = personalise(*paths, arguments.method, neighbours=arguments.neighbours, overwrite=arguments.overwrite)
        jobs.progress("Personalising", 1, 1)
    nearest = ", ".join(str(number) for number, _ in model.provenance.neighbours[:5])
    weighting = (
        "all subjects weighted alike" if arguments.method == "average" else f"weighted most on subjects {nearest}"
    )
    say(arguments, f"Wrote {arguments.out}: {model.range_mm:.1f} mm of breathing; {weighting}")


def _evaluate(arguments: argparse.Namespace) -> None:
    from ...workflows.population import cluster
    from ...workflows.population_evaluate import evaluate

    settings = {"signal": signal_options(arguments), "motion": arguments.motion, "neighbours": arguments.neighbours}
    with cluster(arguments.scheduler), running(arguments) as jobs:
        summary = evaluate(arguments.cohort, arguments.out, jobs=jobs, **settings)
    say(arguments, f"{'Error in mm':14}median   95th")
    for method, row in summary["methods"].items():
        say(arguments, f"{method:14}{row['median']['mean']:6.2f}{row['p95']['mean']:7.2f}")
    say(arguments, f"Wrote {arguments.out / 'report.html'}")


def _example(arguments: argparse.Namespace) -> None:
    from ...workflows.population import write_example

    settings = {"subjects": arguments.subjects, "dynamics": arguments.dynamics, "seed": arguments.seed}
    with running(arguments) as jobs:
        write_example(arguments.out, jobs=jobs, **settings)
    say(arguments, f"Wrote {arguments.out / 'cohort'} and {arguments.out / 'new'}")
