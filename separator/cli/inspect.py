"""``separator inspect``."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from separator.cli import flags
from separator.cli.console import printable, say
from separator.cli.progress import ProgressBar
from separator.cli.tables import print_table
from separator.errors import InputError
from separator.options import Sync
lazy from separator.analysis.relations import Sharing
lazy from separator.audio.takes.alignments import Alignments
lazy from separator.audio.takes.clock_facts import recorder_facts
lazy from separator.audio.takes.finding import Grouping, find_takes
lazy from separator.audio.takes.reader import open_take
lazy from separator.service.inspection import Inspection, inspect_recording

_WIDEST_MATRIX = 10  # channels; of more, only each one's closest is shown


def _numbers(channels: Iterable[int]) -> str:
    return ",".join(map(str, channels))


def _shared(found: Sharing) -> str:
    return "exact" if found.exact else f"{found.share:.0%}" if found.evident else "-"


def _print_channels(found: Inspection) -> None:
    rows = [
        (
            str(channel.number),
            channel.name,
            channel.status + f" of {_numbers(channel.of)}" * bool(channel.of),
            *(
                "-" if db is None else f"{db:.1f}"
                for db in (channel.level_db, channel.peak_db, channel.noise_floor_db)
            ),
            str(channel.clipped_samples),
            f"{channel.kurtosis:z.1f}",
            _shared(channel.sharing),
        )
        for channel in found.channels
    ]
    headings = ("#", "Name", "Status", "Level dB", "Peak dB", "Floor dB", "Clipped", "Kurtosis", "Shared")
    print_table(headings, rows, names=3)


def _print_correlations(correlations: list[list[float]]) -> None:
    numbers = [str(channel + 1) for channel in range(len(correlations))]
    if len(numbers) <= _WIDEST_MATRIX:
        rows = [(n, *(f"{r:z.2f}" for r in row)) for n, row in zip(numbers, correlations, strict=True)]
        print_table(("Correlation", *numbers), rows)
        return
    rows = []
    for own, row in enumerate(correlations):
        _, closest = max((abs(r), other) for other, r in enumerate(row) if other != own)
        rows.append((numbers[own], numbers[closest], f"{row[closest]:z.2f}"))
    print_table(("Channel", "Closest to", "Correlation"), rows)


def _print_findings(found: Inspection) -> None:
    if found.groups:
        print("Scree: " + " ".join(f"{share:.1%}" for share in found.scree))
        groups = zip(found.groups, found.group_activity, strict=True)
        listing = ", ".join(f"[{_numbers(group)}] {share:.0%}" for group, share in groups)
        print(f"Groups, and how much of the time each sounds: {listing}")
    if len(found.groups) > 1:
        most, i, j = max(
            (r, i, j) for i, row in enumerate(found.group_correlations) for j, r in enumerate(row[:i])
        )
        first, second = (_numbers(found.groups[k]) for k in (j, i))
        print(f"  [{first}] and [{second}] share most: canonical correlation {most:.2f}")
    plan = found.plan
    if plan.method is None:
        print(printable(f"`separate` would refuse this take: {plan.reason}"))
        return
    print(f"Sources: {found.sources}")
    beyond = [(c.beyond_sources_db, c.number) for c in found.channels if c.beyond_sources_db is not None]
    if beyond:
        print(
            "  Channel {1} is the noisiest: the sources leave {0:.0f} dB of it unexplained".format(
                *max(beyond)
            )
        )
    print(printable(f"`separate` would use the {plan.method} method. {plan.reason}"))
    for stem in plan.stems:
        name, role = found.channels[stem.channel - 1].name, f" ({stem.role})" if stem.role else ""
        print(printable(f"  a stem from {stem.channel} {name}{role}: {stem.verdict}"))


@click.command()
@flags.paths
@flags.takes
@flags.sync
@flags.switch("--json", "as_json", help="Print a JSON list, with one entry for each take.")
def inspect(paths: Sequence[Path], grouping: Grouping, sync: Sync, as_json: bool) -> None:
    """Show what is in recordings, and what `separate` would do with them."""
    entries: list[dict[str, Any]] = []
    with ProgressBar() as bar:
        listed = find_takes(paths, grouping, sync, Alignments(bar.aligning))
    for take in listed:
        try:
            with open_take(take) as recording:
                found = inspect_recording(recording)
        except InputError as error:
            say(error, label="error")
            entries.append({"take": take.name, "error": str(error)})
            continue
        if not as_json:
            facts = f"{len(found.channels)} channels, {found.rate} Hz, {found.seconds:.1f} s"
            print("\n" * bool(entries) + printable(f"{take.name}: {facts}"), end="\n\n")
            for recorder in recorder_facts(take):
                print(printable(f"{recorder.name} {recorder.text}."))
            print(end="\n" * bool(take.recorders))
            _print_channels(found)
            print()
            _print_correlations(found.correlations)
            print()
            _print_findings(found)
            for warning in (*recording.warnings, *found.plan.warnings):
                say(f"{take.name}: {warning}", label="warning")
        recorders = [
            asdict(facts) | {"channels": [c + 1 for c in facts.channels]} for facts in recorder_facts(take)
        ]
        entries.append(
            {"take": take.name, **asdict(found), "recorders": recorders, "warnings": recording.warnings}
        )
    if as_json:
        print(json.dumps(entries, indent=2, allow_nan=False))
    if any("error" in entry for entry in entries):
        sys.exit(1)
