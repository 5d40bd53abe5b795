"""What the report needs of a whole take, gathered from its blocks as they stream past."""

from collections.abc import Iterable, Iterator

import numpy as np

from separator.audio.recording import Recording
from separator.model import Model


class Overview:
    """Watches one pass of a take through a model. A second pass replaces the first.

    Examples
    --------
    >>> overview = Overview(recording, model)
    >>> for stems in overview.watch_stems(model.transform_blocks(overview.watch_input(blocks(recording)))):
    ...     write(stems)
    >>> write_take_page(record, overview, folder)
    """

    def __init__(self, recording: Recording, model: Model) -> None:
        self.recording, self.model = recording, model

    def watch_input(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the recording's (channels, n) blocks unchanged."""
        yield from blocks

    def watch_stems(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass on the model's (outputs, n) blocks unchanged. Watch them before any gain."""
        yield from blocks
