"""What every report shares: one self-contained page, in which users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from .. import NOTICE, __version__
from ..io.output import atomic_path

COLOURS = ["#1f6fb2", "#d9730d", "#2e8b57", "#b03a5b", "#7556a8", "#6b6b6b"]
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "text.parse_math": False,  # a label with dollar signs is not a formula
}


def plot_style() -> Any:
    """A context manager within which to build and embed figures."""
    return matplotlib.rc_context(_STYLE)


def data_uri(content: bytes, media_type: str) -> str:
    """The ``src`` of an embedded picture."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def embed(figure: Figure) -> str:
    """The ``src`` of a figure."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, pil_kwargs={"compress_level": 3})
    return data_uri(buffer.getvalue(), "image/png")


def _number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or value != value else f"{round(value, digits) + 0.0:.{digits}f}"


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render a file of ``reports/templates`` atomically.

    It extends ``base.html``, filling the blocks ``title`` and ``content``. The filter ``number(digits)`` formats a
    value that may be missing.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    page = environment.get_template(template).render(notice=NOTICE, version=__version__, **values)
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8")
