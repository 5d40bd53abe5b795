"""Running a model's stages on audio as it arrives. Offline separation is this stream, less its delay."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from separator.audio.excerpt import Excerpt
from separator.audio.recording import BLOCK_VALUES
from separator.dsp.threads import even_spans, spans, thread_map, thread_starmap
from separator.errors import InputError
from separator.model.stages import Matrix, Sidechained, Spectral, Stage

# 190 dB over full scale. A model is fitted near full scale, and powers of louder samples could overflow.
_LOUDEST = np.float32(2**32)
_GROUP_VALUES = 2**18  # samples that are few enough to stay in cache, and enough to be worth a thread


def _row_groups(audio: np.ndarray) -> list[slice]:
    return spans(len(audio), _GROUP_VALUES // max(audio.shape[1], 1))


class _SpectralRunner:
    """Turns blocks into frames and back. Output has no delay, but comes only when its frames are whole."""

    def __init__(self, stage: Spectral, start: int) -> None:
        self._stage, self._framing = stage, stage.framing
        overlap = stage.window - stage.hop
        frame, into_hop = divmod(start, stage.hop)
        self._filter = stage.open(frame)
        self._pending = np.zeros((stage.inputs, overlap + into_hop + stage.past * stage.hop), np.float32)
        altered = stage.altered
        self._rows = altered if len(altered) < stage.outputs else slice(None)  # the others need no synthesis
        self._tail = np.zeros((len(altered), overlap), np.float32)
        self._lead_in = overlap + into_hop  # output still to come from before the first sample

    def __call__(self, block: np.ndarray) -> np.ndarray:
        stage, framing = self._stage, self._framing
        context = stage.past + stage.future
        audio = np.empty((stage.inputs, self._pending.shape[1] + block.shape[1]), np.float32)

        def append(rows: slice) -> None:
            audio[rows, : self._pending.shape[1]] = self._pending[rows]
            np.clip(block[rows], -_LOUDEST, _LOUDEST, out=audio[rows, self._pending.shape[1] :])

        thread_map(append, _row_groups(audio))
        count = max(0, framing.count(audio.shape[1]) - context)
        done = count * stage.hop
        self._pending = audio[:, done:].copy() if done else audio
        if not count:
            return np.empty((stage.outputs, 0), np.float32)

        def analyse(frames: slice) -> np.ndarray:
            return framing.analyse(audio[:, framing.cover(slice(frames.start, frames.stop + context))])

        def synthesise(spectra: np.ndarray) -> np.ndarray:
            return framing.synthesise(spectra[:, self._rows])

        # Each batch repeats the context and reads the stage's matrices, but one alone would leave cores idle.
        worthwhile = min(max(8 * context, stage.inputs // 8), -(-count // 2))
        batches = even_spans(count, max(framing.batch(stage.inputs), 2 * context, worthwhile))
        if stage.stateful:
            filtered = thread_map(synthesise, map(self._filter, thread_map(analyse, batches)))
        else:
            filtered = thread_map(lambda batch: synthesise(self._filter(analyse(batch))), batches)
        out = np.empty((len(self._tail), done + self._tail.shape[1]), np.float32)

        def assemble(rows: slice) -> None:
            out[rows, : self._tail.shape[1]], out[rows, self._tail.shape[1] :] = self._tail[rows], 0
            for batch, frames in zip(batches, filtered, strict=True):
                framing.overlap_add(frames[:, rows], out[rows, framing.cover(batch)])

        thread_map(assemble, _row_groups(out))
        self._tail = out[:, done:].copy()
        if stage.subtractive:
            out = self._subtracted(audio[:, stage.past * stage.hop :][:, :done], out[:, :done])
        skip = min(self._lead_in, done)
        self._lead_in -= skip
        return out[:, skip:done]

    def _subtracted(self, inputs: np.ndarray, taken: np.ndarray) -> np.ndarray:
        if len(taken) == len(inputs):
            thread_map(
                lambda rows: np.subtract(inputs[rows], taken[rows], out=taken[rows]), _row_groups(taken)
            )
            return taken
        left = inputs.copy()
        left[self._rows] -= taken
        return left


class _Sidechain:
    """Holds signals back until the stages that they bypass have given their output for the same samples."""

    def __init__(self, stage: Sidechained) -> None:
        self._stage, self._held = stage, np.empty((len(stage.sidechain), 0), np.float32)

    def __call__(self, signals: list[np.ndarray]) -> np.ndarray:
        """The stage's inputs, from the newest block that came before each stage up to this one."""
        bypassed = signals[-1 - self._stage.sidechain_from][list(self._stage.sidechain)]
        ready, self._held = np.hsplit(np.hstack([self._held, bypassed]), [signals[-1].shape[1]])
        return np.vstack([signals[-1], ready])


class Stream:
    """Separates blocks of any size. Made by `Model.stream`.

    Attributes
    ----------
    latency : int
        Samples by which the stems lag the input.
    """

    def __init__(self, stages: Sequence[Stage], channels: int, used: Sequence[int], start: int = 0) -> None:
        self.latency = sum(stage.latency for stage in stages)
        self._channels = channels
        self._used = slice(None) if list(used) == list(range(channels)) else list(used)
        self._runners: list[Callable[[np.ndarray], np.ndarray]] = [
            s.unmixing.__matmul__ if isinstance(s, Matrix) else _SpectralRunner(s, start) for s in stages
        ]
        self._sidechains = [
            _Sidechain(s) if isinstance(s, Sidechained) and s.sidechain_from else None for s in stages
        ]
        self._ready = np.zeros((stages[-1].outputs, self.latency), np.float32)

    def _advance(self, block: np.ndarray) -> np.ndarray:
        block = np.asarray(block, dtype=np.float32)
        if block.ndim != 2 or len(block) != self._channels:
            hint = "; pass its transpose" * (block.shape[1:] == (self._channels,))
            raise InputError(f"the model takes ({self._channels} channels, samples), not {block.shape}{hint}")
        signals = [block[self._used]]
        with np.errstate(over="ignore", invalid="ignore"):
            for runner, sidechain in zip(self._runners, self._sidechains, strict=True):
                signals.append(runner(sidechain(signals) if sidechain else signals[-1]))
        stems = signals[-1]
        if not np.isfinite([stems.min(initial=0), stems.max(initial=0)]).all():
            raise InputError(
                "the audio is so loud that its stems do not fit in 32-bit floats; turn it down"
                if np.isfinite(block).all()
                else "the block holds NaN or infinite samples"
            )
        return stems

    def process(self, block: np.ndarray) -> np.ndarray:
        """(channels, n) in, (stems, n) out: the offline result, `latency` samples late."""
        if not np.isfinite(block).all():
            raise InputError("the block holds NaN or infinite samples")
        fresh = self._advance(block)
        ready = np.concatenate([self._ready, fresh], axis=1) if fresh.size else self._ready
        size = np.shape(block)[1]
        self._ready = ready[:, size:]
        return ready[:, :size]

    def flush(self) -> np.ndarray:
        """The last `latency` samples of the stems, once the input has ended."""
        return self.process(np.zeros((self._channels, self.latency), np.float32))

    def aligned(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """A whole take through a new stream: no delay and the exact length, in blocks of varying size."""
        owed = 0
        for block in blocks:
            stems = self._advance(block)
            owed += block.shape[1] - stems.shape[1]
            yield stems
        if owed:
            yield self._advance(np.zeros((self._channels, self.latency), np.float32))[:, :owed]


def fill(out: np.ndarray, stems: Iterable[np.ndarray]) -> None:
    """Write blocks of stems to the start of ``out`` (stems, samples)."""
    done = 0
    for block in stems:
        out[:, done : done + block.shape[1]] = block
        done += block.shape[1]


def run_stages(stages: Sequence[Stage], excerpt: Excerpt) -> Excerpt:
    """An excerpt through stages. Each stretch is run by itself, so that none rings on into the next."""
    if not stages:
        return excerpt
    result = np.empty((stages[-1].outputs, excerpt.audio.shape[1]), np.float32)

    def run(at: int, start: int, stretch: np.ndarray) -> None:
        stream = Stream(stages, excerpt.channels, range(excerpt.channels), start)
        # `blocks` would be longer for a wide take, and this is when a fit holds the most memory.
        pieces = (stretch[:, span] for span in spans(stretch.shape[1], BLOCK_VALUES // excerpt.channels))
        fill(result[:, at:], stream.aligned(pieces))

    thread_starmap(run, (0, *excerpt.joins), excerpt.starts, excerpt.stretches())
    repairs = all(isinstance(stage, Spectral) and stage.subtractive for stage in stages)
    return excerpt.repaired_as(result) if repairs else excerpt.with_audio(result)
