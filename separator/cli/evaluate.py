"""``separator evaluate``"""

import json
from pathlib import Path
from typing import Any
lazy from statistics import fmean

import click

from separator.cli import flags
from separator.cli.console import say
from separator.cli.tables import print_table
lazy from separator.evaluation.inputs import Evaluation, evaluate_files

_RATIOS = {"sdr_db": "SDR", "si_sdr_db": "SI-SDR", "sir_db": "SIR"}


def _plain(result: Evaluation) -> dict[str, Any]:
    matches = result.scores.stems
    rows: list[dict[str, Any]] = [
        {"source": source, "stem": result.stems[stem]}
        | {ratio: float(getattr(result.scores, ratio)[index]) for ratio in _RATIOS}
        for index, (source, stem) in enumerate(zip(result.sources, matches, strict=True))
        if stem is not None
    ]
    return {
        "matches": rows,
        "mean": {ratio: fmean(row[ratio] for row in rows) for ratio in _RATIOS},
        "sources_without_stem": [
            name for name, stem in zip(result.sources, matches, strict=True) if stem is None
        ],
        "stems_without_source": [name for stem, name in enumerate(result.stems) if stem not in matches],
    }


@click.command()
@flags.path_argument("stems", help="A folder of stems, or one file of them.")
@flags.path_argument("truth", help="The true sources, likewise.")
@flags.option("--taps", default=512, metavar="N", help="Length of the filter that SDR and SIR forgive.")
@flags.switch("--json", "as_json", help="Print JSON in place of a table.")
def evaluate(stems: Path, truth: Path, taps: int, as_json: bool) -> None:
    """Score stems against their true sources.

    Matches each source to a stem, whatever their names and order, and prints SDR, SI-SDR and SIR in dB.
    """
    result = evaluate_files(stems, truth, taps=taps)
    plain = _plain(result)
    for warning in result.warnings:
        say(warning, label="warning")
    if as_json:
        print(json.dumps(plain, indent=2))
    else:
        rows = [*plain["matches"], {"source": "Mean", "stem": "", **plain["mean"]}]
        cells = [[row["source"], row["stem"], *(f"{row[ratio]:.2f}" for ratio in _RATIOS)] for row in rows]
        print_table(["Source", "Stem", *(f"{name} dB" for name in _RATIOS.values())], cells, names=2)
    for name in plain["sources_without_stem"]:
        say(f"{name} has no stem, and is not in the mean.", label="warning")
    for name in plain["stems_without_source"]:
        say(f"{name} was matched to no source.", label="warning")
