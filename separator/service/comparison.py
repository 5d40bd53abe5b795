"""Running a comparison of contrast functions on this machine's cores, and writing its results."""

from collections.abc import Callable
from pathlib import Path

from separator.evaluation.comparing import StudyRequest, run_comparison
from separator.evaluation.stability import BlindStudy
from separator.evaluation.study import Progress, Study
from separator.report.comparison import write_comparison
from separator.service.pool import process_map
from separator.service.publishing import prepare_folder


def compare_into(
    out: Path, request: StudyRequest, progress: Progress, notify: Callable[[str], None]
) -> Study | BlindStudy:
    """The folder is made first, so that a bad one is refused at once. No empty one is left behind."""
    is_new = not out.exists()
    prepare_folder(out)
    try:
        study = run_comparison(request, progress, process_map, notify)
        write_comparison(study, out)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()
    return study
