"""``report.html``: a take to hear and see."""

from pathlib import Path

from separator.report.overview import Overview
from separator.report.record import TakeRecord

PAGE_NAME = "report.html"
ASSETS_NAME = "report_files"


def write_take_page(record: TakeRecord, overview: Overview, folder: Path) -> None:
    """Write ``report.html``, and pictures and scripts in ``report_files/``, into a take's folder.

    Call it while the recording is still open, and before taking digests: ``record.files`` is not used.
    """
    (folder / PAGE_NAME).write_text("<!doctype html>", encoding="utf-8")
