"""Compare the population methods on a cohort by leaving one subject out, and write the tables and the report."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from ..geometry import Array
from ..io.output import atomic_path, claim_folder
from ..population.evaluation import Evaluation, leave_one_out
from ..population.jobs import Jobs
from ..population.subject import list_subjects
from ..population.surrogate import SignalOptions
from ..reports.population import write_evaluation_report
from ..threads import one_blas_thread

_PAIRS = [("PERNAF", "AVPOP"), ("PERNAF", "PERCLUST"), ("PERNAF", "PERNAFANAT")]
_PAIRS += [("REGRESSION", "AVPOP"), ("REGRESSION", "PERNAF")]
_MEASURES = ("median", "p95")


def evaluate(
    cohort: Path | str,
    out: Path | str,
    *,
    signal: SignalOptions | None = None,
    motion: str = "auto",
    neighbours: int = 3,
    jobs: Jobs | None = None,
) -> dict[str, Any]:
    """Write ``errors.csv``, ``report.html`` and ``summary.json``, and return the last. An unfinished run resumes."""
    cohort, signal, jobs = Path(cohort).absolute(), signal or SignalOptions(), jobs or Jobs()
    folders = list_subjects(cohort, at_least=3)
    out = claim_folder(out, ["evaluate", cohort, signal, motion, neighbours])
    with one_blas_thread():
        result = leave_one_out(folders, signal, motion, neighbours, jobs.with_cache(jobs.cache or out / ".cache"))
    summary = summarise(result) | {"neighbours": neighbours}
    rows = [
        f"{number},{name},{median:.3f},{p95:.3f},{'' if np.isnan(share) else f'{share:.4f}'}\n"
        for name, errors in result.errors.items()
        for number, (median, p95, share) in enumerate(errors, 1)
    ]
    with atomic_path(out / "errors.csv") as partial:
        partial.write_text("subject,method,median_mm,p95_mm,share_within_radius95\n" + "".join(rows), "utf-8")
    write_evaluation_report(out / "report.html", summary, result)
    with atomic_path(out / "summary.json") as partial:
        partial.write_text(json.dumps(summary, indent=1), "utf-8")
    return summary


def summarise(result: Evaluation) -> dict[str, Any]:
    """The paper's tables 1 and 2, with its paired t-tests. Subjects are numbered from 1 in name order."""
    methods: dict[str, Any] = {}
    for name, errors in result.errors.items():
        methods[name] = {
            measure: {"mean": float(values.mean()), "sd": float(values.std(ddof=1))}
            for measure, values in zip(_MEASURES, errors.T, strict=False)
        }
        methods[name]["share_within_radius95"] = None if np.isnan(errors[0, 2]) else float(errors[:, 2].mean())
    comparisons = [
        {"method": name, "against": other, "measure": measure}
        | _paired(result.errors[name][:, column], result.errors[other][:, column])
        for name, other in _PAIRS
        for column, measure in enumerate(_MEASURES)
    ]
    return {
        "subjects": len(result.gold),
        "scored_against_registration": (np.flatnonzero(result.gold) + 1).tolist(),
        "would_be_refused": (np.flatnonzero(result.refused) + 1).tolist(),
        "methods": methods,
        "comparisons": comparisons,
    }


def _paired(errors: Array, others: Array) -> dict[str, Any]:
    differs = np.ptp(errors - others) > 1e-6
    p = float(stats.ttest_rel(errors, others).pvalue) if differs else None
    return {"improvement_percent": float(100 * (1 - errors.mean() / others.mean())), "p": p}
