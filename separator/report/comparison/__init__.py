"""The files of a study of contrasts: its page, its data, its figures and its audio."""

import base64
import csv
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from separator import __version__
from separator.documents import to_builtins
from separator.evaluation.intervals import Ranking
from separator.evaluation.results import Comparison
from separator.evaluation.study import Study
from separator.report.comparison.audio import write_audition
from separator.report.comparison.tables import effort_table, main_tables, margins_table, noisiest
from separator.report.pages import bundle, write_page
lazy from separator.report.comparison.figures import pictures

PAGE_NAME, JSON_NAME = "compare.html", "compare.json"
CSV_NAME, ANSWERS_NAME = "compare.csv", "compare-answers.csv"
AUDIO_FOLDER, FIGURE_FOLDER = "compare-audio", "compare-figures"
_FORMAT_VERSION = 1


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _write_csv(path: Path, records: Sequence[dict[str, Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(records[0])
        writer.writerows(map(_cell, record.values()) for record in records)


def _run_records(study: Comparison) -> list[dict[str, Any]]:
    names = [field.name for field in fields(study.runs[0]) if field.name != "trace"]
    return [{name: getattr(run, name) for name in names} for run in study.runs]


def _margins(ranking: Ranking) -> Iterator[dict[str, Any]]:
    for (first, second), found in ranking.margins.items():
        yield {"ahead": first, "behind": second, "margin": found.mean, "low": found.low, "high": found.high}


def _ranked(ranking: Ranking) -> dict[str, Any]:
    return {"winner": ranking.winner, "contenders": ranking.contenders, "margins": list(_margins(ranking))}


def _answer_records(study: Comparison) -> list[dict[str, Any]]:
    return [
        {
            "condition": answer.condition,
            "winner": answer.ranking.winner,
            **margin,
            "unit": answer.measure.unit,
        }
        for answer in study.answers
        for margin in _margins(answer.ranking)
    ]


def _document(study: Comparison, files: Iterable[str]) -> dict[str, Any]:
    answers = [
        {"condition": answer.condition, "verdict": answer.verdict, "details": answer.details}
        | {"unit": answer.measure.unit, **_ranked(answer.ranking)}
        | {"levels": [{"level": level, **_ranked(ranking)} for level, ranking in answer.by_level.items()]}
        for answer in study.answers
    ]
    traces = [
        {"condition": setting[0], "level": setting[1], "contrast": contrast.name}
        | {
            "trials": [
                [float(f"{step:.3g}") for step in run.trace] for run in study.runs_of(setting, contrast.name)
            ]
        }
        for setting in study.settings
        for contrast in study.contrasts
    ]
    return {
        "caveats": study.caveats,
        "answers": answers,
        "description": study.description,
        "trials": study.trials,
        "seed": study.seed,
        "format_version": _FORMAT_VERSION,
        "separator_version": __version__,
        "files": list(files),
        "traces": traces,
    }


def study_files(folder: Path) -> list[str]:
    """The files of the study in a folder, as paths inside it. A user's own are not among them."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = json.loads((folder / JSON_NAME).read_bytes())["files"]
        inside = (
            f"{own}/{path.name}" for own in (AUDIO_FOLDER, FIGURE_FOLDER) for path in (folder / own).glob("*")
        )
        return [PAGE_NAME, CSV_NAME, ANSWERS_NAME, JSON_NAME, *(name for name in inside if name in listed)]
    return []


def page_policy() -> str:
    """A Content-Security-Policy under which the page can only play its audio and run its own script."""
    digest = base64.b64encode(hashlib.sha256(bundle("compare.js").encode()).digest()).decode()
    inert = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    return f"{inert}; media-src 'self'; script-src 'sha256-{digest}'"


def write_comparison(study: Comparison, folder: Path) -> None:
    """Write a study's files into a folder that exists, in place of an earlier study's."""
    for name in study_files(folder):
        (folder / name).unlink(missing_ok=True)
    _write_csv(folder / CSV_NAME, _run_records(study))
    _write_csv(folder / ANSWERS_NAME, _answer_records(study))

    (folder / AUDIO_FOLDER).mkdir(exist_ok=True)
    heard = [
        write_audition(study, setting, n, folder / AUDIO_FOLDER)
        for n, setting in enumerate(noisiest(study), 1)
    ]
    files = [
        f"{AUDIO_FOLDER}/{name}" for each in heard for version in each.versions for name in version.files
    ]

    (folder / FIGURE_FOLDER).mkdir(exist_ok=True)
    figures = pictures(study)
    for figure in figures:
        for ending, content in (("svg", figure.svg.encode()), ("png", figure.png)):
            files.append(f"{FIGURE_FOLDER}/{figure.name}.{ending}")
            (folder / files[-1]).write_bytes(content)

    document = json.dumps(to_builtins(_document(study, files)), indent=1)
    (folder / JSON_NAME).write_text(document + "\n", encoding="utf-8")
    write_page(
        folder / PAGE_NAME,
        "compare.html",
        study=study,
        tables=main_tables(study),
        more_tables=[margins_table(study), *([effort_table(study)] if isinstance(study, Study) else [])],
        auditions=heard,
        figures=figures,
        audio_folder=AUDIO_FOLDER,
        figure_folder=FIGURE_FOLDER,
        data={"answers as CSV": ANSWERS_NAME, "every run as CSV": CSV_NAME, "JSON": JSON_NAME},
    )
