"""The moments of a take that are marked in its report, its project and the app."""

from separator.audio.formats.metadata import Marker
from separator.audio.takes.timeline import Take
from separator.report.record import TakeRecord


def markers(record: TakeRecord, take: Take | None) -> list[Marker]:
    """The recorder's own markers, if the take's files are at hand, in order."""
    return sorted(
        marker for marker in (take.metadata.markers if take else ()) if marker.position <= record.samples
    )
