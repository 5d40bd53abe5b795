"""``separator separate``."""

from pathlib import Path
from typing import Annotated

import typer

from separator.options import ContrastName, Method, Options


def separate(
    paths: list[Path],
    out: Annotated[Path, typer.Option("--out", "-o")] = Path("stems"),
    method: Method = "auto",
    sources: int | None = None,
    contrast: ContrastName | None = None,
    refine: bool = True,
    denoise: bool = True,
    report: bool = True,
    seed: int = 0,
) -> None:
    """Separate recordings into stems."""
    from separator.audio.reader import open_take
    from separator.audio.takes import find_takes
    from separator.audio.writer import write_wav
    from separator.pipeline import fit_recording

    options = Options(
        method=method, sources=sources, contrast=contrast, refine=refine, denoise=denoise, seed=seed
    )
    for take in find_takes(paths):
        with open_take(take) as recording:
            model = fit_recording(recording, options).model
            (out / take.name).mkdir(parents=True, exist_ok=True)
            for i, stem in enumerate(model.transform(recording.read(0, recording.samples))):
                write_wav(out / take.name / f"{i + 1:02}-Track.wav", stem, recording.rate)
