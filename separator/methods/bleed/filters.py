"""From fitted paths to the stage that cancels them, within a limit on latency."""

import numpy as np

from separator.dsp.convolution import Blocks
from separator.dsp.pairs import mixed
from separator.dsp.threads import spans, thread_map
from separator.methods.bleed.bands import Paths
from separator.methods.bleed.paths import unmixing
from separator.model.bleed import Cancel

_MOST_PARTITIONS = 32
_CELL_SECONDS = 0.02
_JOB_VALUES = 2**18  # entries of the matrices that one thread works on


def bleed_response(paths: Paths, rivals: np.ndarray) -> np.ndarray:
    """The part of each track that its ``rivals`` (mics, sources) put there, as filters on all tracks."""
    response = np.empty_like(paths.response)

    def fill(bins: slice) -> None:
        mixing = paths.response[..., bins]
        separating = unmixing(mixing.copy()).transpose(1, 0, 2)
        response[..., bins] = mixed(mixing * rivals[..., None], separating).transpose(1, 0, 2)

    thread_map(fill, spans(response.shape[2], _JOB_VALUES // rivals.size))
    return response


def cancel_stage(response: np.ndarray, fitted: Blocks, hop: int, rate: int, *, linear: bool) -> Cancel:
    """Cut a `bleed_response` to what blocks of ``hop`` samples can apply, in partitions if they are short."""
    blocks = Blocks(hop)
    partitions = min((fitted.hop - fitted.lead + blocks.lead) // hop, _MOST_PARTITIONS)
    at = np.arange(partitions * hop, dtype=np.float32)
    fade = np.minimum(2 * (at + 1) / max(blocks.lead, 1), 8 * (1 - at / len(at))).clip(max=1)
    bins = response.shape[2] if blocks == fitted else hop + 1

    parts = np.empty((partitions, *response.shape[:2], min(bins, hop + 1)), np.complex64)

    def cut(mic: int) -> None:
        row = response[mic]
        taps = fitted.taps(row, blocks.lead, len(at)) * fade
        taps -= taps.sum(axis=1, keepdims=True) * (fade / fade.sum())  # a converter's offset does not bleed
        taps = taps.reshape(len(row), partitions, hop)
        parts[:, mic] = blocks.response(taps, blocks.lead)[..., :bins].transpose(1, 0, 2)

    cells = max(n for n in range(1, max(int(hop / rate / _CELL_SECONDS), 1) + 1) if hop % n == 0)
    thread_map(cut, range(len(response)))
    return Cancel(2 * hop, hop, parts, 0 if linear else cells)
