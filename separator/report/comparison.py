"""A study of contrasts as tables, ``compare.csv`` and ``compare.html``."""

import csv
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import numpy as np

from separator.evaluation.intervals import interval
from separator.evaluation.stability import BlindStudy
from separator.evaluation.study import CLEAN, DEFAULT, Setting, Study
from separator.methods.contrasts import Contrast
from separator.report.charts import Chart, Curve, ticks
from separator.report.pages import write_page

CSV_NAME, PAGE_NAME = "compare.csv", "compare.html"
_INFLUENCE_REACH = 4  # standard deviations


@dataclass(frozen=True)
class Table:
    """Text for a terminal or a page. The first column names the rows."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def _label(setting: Setting | None) -> str:
    condition, level = setting or ("all", None)
    return condition if level is None else f"{condition} {level:g} dB"


def _mean(values: np.ndarray, digits: int) -> str:
    found = interval(values)
    return f"{found.mean:.{digits}f} ± {found.high - found.mean:.{digits}f}"


def _effort(study: Study | BlindStudy, line: str) -> list[str]:
    converged, iterations, seconds = (
        study.values(f, line).mean() for f in ("converged", "iterations", "seconds")
    )
    return [f"{np.floor(100 * converged + 1e-9):.0f}%", f"{iterations:.0f}", f"{1000 * seconds:.0f}"]


_EFFORT = ("Converged", "Iterations", "ms")


def summary_table(study: Study | BlindStudy) -> Table:
    """A study's main result."""
    if isinstance(study, BlindStudy):
        return Table(
            f"{study.outputs} outputs. Instability is 0 if all seeds agree. Dependence is mutual information "
            f"in bits; the raw channels have {study.raw_dependence_bits:.3f}.",
            ("Contrast", "Instability", "Dependence", *_EFFORT),
            [
                [
                    name,
                    f"{study.values('instability', name).mean():.4f}",
                    _mean(study.values("dependence_bits", name), 4),
                    *_effort(study, name),
                ]
                for name in (contrast.name for contrast in study.contrasts)
            ],
        )
    return Table(
        "SIR / SDR in dB. A contrast is best only where paired 95% intervals put it ahead of all others.",
        ("Condition", *study.lines, "Best"),
        [
            [
                _label(setting),
                *(
                    " /".join(
                        f"{study.values(field, line, setting).mean():5.1f}" for field in ("sir_db", "sdr_db")
                    )
                    for line in study.lines
                ),
                study.ranking(setting).winner or "-",
            ]
            for setting in (*study.settings, None)
        ],
    )


def _overall_table(study: Study) -> Table:
    columns = (("sir_db", 1), ("sdr_db", 1), ("amari", 4))
    return Table(
        "Means over all conditions, with 95% intervals over the trials.",
        ("Line", "SIR, dB", "SDR, dB", "Amari", *_EFFORT),
        [
            [
                line,
                *(_mean(study.values(field, line), digits) for field, digits in columns),
                *_effort(study, line),
            ]
            for line in study.lines
        ],
    )


def _noise_charts(study: Study, field: str) -> list[Chart]:
    """A chart for each kind of noise, from clean to the noisiest, all on one scale."""
    found = {
        (s, line): interval(study.values(field, line, s)) for s in study.settings for line in study.lines
    }
    scale = ticks(min(i.low for i in found.values()), max(i.high for i in found.values()))
    charts = []
    for kind in dict.fromkeys(kind for kind, _ in study.settings[1:] or study.settings):
        settings = [setting for setting in study.settings if setting[0] in (CLEAN, kind)]
        curves = [
            Curve(
                line,
                -1 if line == DEFAULT else colour,
                *zip(*(astuple(found[s, line]) for s in settings), strict=True),
            )
            for colour, line in enumerate(study.lines)
        ]
        labels = [CLEAN if level is None else f"{level:g}" for _, level in settings]
        charts.append(Chart(kind, range(len(settings)), list(enumerate(labels)), scale, curves))
    return charts


def _influence_chart(contrast: Contrast, colour: int) -> Chart:
    y = np.linspace(-_INFLUENCE_REACH, _INFLUENCE_REACH, 81)
    g = contrast.derivatives(y)[0]
    x_ticks = [(x, f"{x:g}") for x in y[::20]]
    return Chart(
        contrast.name,
        y.tolist(),
        x_ticks,
        ticks(g.min(), g.max()),
        [Curve(contrast.name, colour, g.tolist())],
    )


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def write_comparison(study: Study | BlindStudy, folder: Path) -> None:
    """Write ``compare.csv`` and ``compare.html`` into a folder that exists."""
    with (folder / CSV_NAME).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(field.name for field in fields(study.runs[0]))
        writer.writerows(map(_cell, astuple(run)) for run in study.runs)
    scored = None
    if isinstance(study, Study):
        charts = {field: _noise_charts(study, field) for field in ("sir_db", "sdr_db")}
        scored = {"overall": _overall_table(study), "pipeline": DEFAULT in study.lines, **charts}
    write_page(
        folder / PAGE_NAME,
        "compare.html",
        study=study,
        trials=study.runs[-1].trial + 1,
        summary=summary_table(study),
        scored=scored,
        influences=[_influence_chart(contrast, colour) for colour, contrast in enumerate(study.contrasts)],
        csv_name=CSV_NAME,
    )
