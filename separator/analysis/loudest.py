"""The passages of a whole take in which given channels are loudest. A tom may be struck only twice."""

from collections.abc import Sequence

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.audio.recording import BLOCK_VALUES, Recording, channel_count
from separator.dsp.threads import spans, thread_map

_FRAME_SECONDS = 0.05
_BEFORE_SECONDS, _AFTER_SECONDS = 0.8, 1.4  # the rest of a fill, and a drum's decay
_EACH = 3  # passages for a channel ...
_RARE = 0.5  # ... less one for each moment of the excerpt with this share of its loudest frame's power


def _frame_powers(audio: np.ndarray, frame: int) -> np.ndarray:
    frames = audio[:, : audio.shape[1] // frame * frame].reshape(len(audio), -1, frame)
    return np.einsum("cts,cts->ct", frames, frames)


def with_loudest_passages(
    excerpt: Excerpt, recording: Recording, channels: Sequence[int], watched: Sequence[int]
) -> Excerpt:
    """The excerpt, and the loudest moments of its ``watched`` rows that it lacks.

    Its rows are these ``channels`` of the recording, which is read once in full.
    """
    if excerpt.audio.shape[1] >= recording.samples or not watched:
        return excerpt
    frame, rows = round(_FRAME_SECONDS * recording.rate), [channels[row] for row in watched]
    before, after = (round(seconds / _FRAME_SECONDS) for seconds in (_BEFORE_SECONDS, _AFTER_SECONDS))
    count = recording.samples // frame

    def measure(span: slice) -> np.ndarray:
        return _frame_powers(recording.read(span.start * frame, span.stop * frame)[rows], frame)

    powers = np.hstack(thread_map(measure, spans(count, BLOCK_VALUES // channel_count(recording) // frame)))
    held, added = np.zeros(count, bool), np.zeros(count, bool)  # frames with their surroundings; new frames
    for start, stretch in zip(excerpt.starts, excerpt.stretches(), strict=True):
        held[start // frame + 2 : max((start + stretch.shape[1]) // frame - after // 2, 0)] = True
    for level in powers:
        top = level.max()
        for rank in range(_EACH):
            peak = int(level.argmax())
            routine = rank and np.sum(level[held] > _RARE * top) >= _EACH - rank
            if not held[peak] and not routine:
                added[max(peak - before, 0) : peak + after] = True
                held[max(peak - before + 2, 0) : peak + after // 2] = True
            level[max(peak - 2, 0) : peak + after // 4] = 0
    runs = np.flatnonzero(np.diff(added, prepend=False, append=False)).reshape(-1, 2) * frame
    passages = [recording.read(start, stop)[list(channels)] for start, stop in runs.tolist()]
    return excerpt.followed_by(passages, runs[:, 0].tolist())
