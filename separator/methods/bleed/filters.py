"""From fitted paths to the stage that cancels them, within a limit on latency."""

import numpy as np

from separator.dsp.convolution import Blocks
from separator.dsp.pairs import mixed
from separator.dsp.threads import thread_map
from separator.methods.bleed.bands import Paths
from separator.methods.bleed.paths import unmixing
from separator.model.bleed import Cancel

_MOST_PARTITIONS = 32
_CELL_SECONDS = 0.02


def bleed_response(paths: Paths, rivals: np.ndarray) -> np.ndarray:
    """The part of each track that its ``rivals`` (mics, sources) put there, as filters on all tracks."""
    separating = unmixing(paths.response.copy()).transpose(1, 0, 2)
    return mixed(paths.response * rivals[..., None], np.ascontiguousarray(separating)).transpose(1, 0, 2)


def cancel_stage(response: np.ndarray, fitted: Blocks, hop: int, rate: int, *, linear: bool) -> Cancel:
    """Cut a `bleed_response` to what blocks of ``hop`` samples can apply, in partitions if they are short."""
    blocks = Blocks(hop)
    partitions = min((fitted.hop - fitted.lead + blocks.lead) // hop, _MOST_PARTITIONS)
    at = np.arange(partitions * hop, dtype=np.float32)
    fade = np.minimum(2 * (at + 1) / max(blocks.lead, 1), 8 * (1 - at / len(at))).clip(max=1)
    bins = response.shape[2] if blocks == fitted else hop + 1

    def cut(row: np.ndarray) -> np.ndarray:
        taps = fitted.taps(row, blocks.lead, len(at)) * fade
        taps -= taps.sum(axis=1, keepdims=True) * (fade / fade.sum())  # a converter's offset does not bleed
        taps = taps.reshape(len(row), partitions, hop)
        return blocks.response(taps, blocks.lead)[..., :bins].transpose(1, 0, 2)

    cells = max(n for n in range(1, max(int(hop / rate / _CELL_SECONDS), 1) + 1) if hop % n == 0)
    parts = np.ascontiguousarray(np.stack(thread_map(cut, response), axis=1))
    return Cancel(2 * hop, hop, parts, 0 if linear else cells)
