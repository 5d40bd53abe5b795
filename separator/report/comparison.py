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


def setting_label(setting: Setting | None) -> str:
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


def _setting_row(study: Study, setting: Setting | None) -> list[str]:
    means = [[study.values(f, line, setting).mean() for f in ("sir_db", "sdr_db")] for line in study.lines]
    ranking = study.ranking(setting)
    best = ", ".join(ranking.contenders) if ranking.beaten else "-"
    return [setting_label(setting), *(f"{sir:.1f}/{sdr:.1f}" for sir, sdr in means), best]


def summary_table(study: Study | BlindStudy) -> Table:
    """A study's main result."""
    if isinstance(study, BlindStudy):
        return Table(
            f"{study.outputs} outputs. Instability is 0 if all seeds agree. Dependence is mutual information "
            f"in bits; the raw channels have {study.raw_dependence_bits:.4f}.",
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
        "SIR/SDR in dB. Best are the contrasts left when paired 95% intervals rule others out.",
        ("Condition", *study.lines, "Best"),
        [_setting_row(study, setting) for setting in (*study.settings, None)],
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


def _noise_charts(
    study: Study, lines: Sequence[str], field: str, *, baseline: str | None = None
) -> list[Chart]:
    """A chart for each kind of noise, from clean to the noisiest, all on one scale."""
    found = {
        (s, line): interval(
            study.values(field, line, s) - (study.values(field, baseline, s) if baseline else 0)
        )
        for s in study.settings
        for line in lines
    }
    clean, *noisy = study.settings
    # The pipeline is so far ahead on clean mixes that making room for it would flatten every other curve.
    shown = [value for key, value in found.items() if key != (clean, DEFAULT)]
    scale = ticks(min(value.low for value in shown), max(value.high for value in shown))
    charts = []
    for kind in dict.fromkeys(kind for kind, _ in noisy or [clean]):
        settings = [clean, *(setting for setting in noisy if setting[0] == kind)]
        curves = []
        for colour, line in enumerate(lines):
            means, lows, highs = zip(*(astuple(found[setting, line]) for setting in settings), strict=True)
            curves.append(Curve(line, -1 if line == DEFAULT else colour, means, lows, highs))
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
        names = [contrast.name for contrast in study.contrasts]
        scored = {
            "overall": _overall_table(study),
            "pipeline": DEFAULT in study.lines,
            "paired": _noise_charts(study, names, "sir_db", baseline=names[0]),
            **{field: _noise_charts(study, study.lines, field) for field in ("sir_db", "sdr_db")},
        }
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
