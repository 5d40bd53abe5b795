"""The moments of a take that are marked in its report, its project and the app."""

from separator.audio.formats.metadata import Marker
from separator.audio.takes.timeline import Take
from separator.report.record import TakeRecord


def markers(record: TakeRecord, take: Take | None) -> list[Marker]:
    """In order, the changes that were found and, if the take is at hand, the recorder's own markers."""
    changes = [Marker(round(c.seconds * record.rate), label=c.text) for c in record.diagnostics.changes]
    own = take.metadata.markers if take else ()
    return sorted(marker for marker in (*own, *changes) if marker.position <= record.samples)
