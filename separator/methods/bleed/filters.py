"""From fitted paths to the stage that cancels them, within a limit on latency."""

import numpy as np

from separator.dsp.convolution import Blocks
from separator.dsp.threads import thread_map
from separator.methods.bleed.bands import Paths
from separator.methods.bleed.paths import unmixing
from separator.model.bleed import Cancel

_MOST_PARTITIONS = 48
_CELL_SECONDS = 0.02


def bleed_response(paths: Paths) -> np.ndarray:
    """I - W: what to take from each track, as a sum over all tracks. (tracks, tracks, bins)."""
    response = unmixing(paths.response.copy())
    response[range(len(response)), range(len(response))] -= 1
    return np.negative(response, out=response)


def cancel_stage(response: np.ndarray, fitted: Blocks, hop: int, rate: int, *, linear: bool) -> Cancel:
    """Cut a `bleed_response` to the length that blocks of ``hop`` samples can apply, in partitions."""
    blocks = Blocks(hop)
    partitions = min((fitted.hop - fitted.lead + blocks.lead) // hop, _MOST_PARTITIONS)
    count = partitions * hop
    at = np.arange(count)
    fade = (
        np.minimum(2 * (at + 1) / max(blocks.lead, 1), 8 * (count - at) / count)
        .clip(max=1)
        .astype(np.float32)
    )
    bins = response.shape[2] if blocks == fitted else hop + 1

    def cut(row: np.ndarray) -> np.ndarray:
        taps = (fitted.taps(row, blocks.lead, count) * fade).reshape(len(row), partitions, hop)
        return blocks.response(taps, blocks.lead)[..., :bins].transpose(1, 0, 2)

    cells = max(n for n in range(1, max(int(hop / rate / _CELL_SECONDS), 1) + 1) if hop % n == 0)
    return Cancel(2 * hop, hop, np.stack(thread_map(cut, response), axis=1), 0 if linear else cells)
