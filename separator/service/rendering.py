"""Streaming a take through its model into stem files. Reading, filtering and writing overlap."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from separator.audio.formats import pcm
from separator.audio.formats.metadata import Metadata
from separator.audio.formats.writer import FlacWriter, Form, WavWriter, Writer
from separator.audio.recording import Recording, blocks, channel_count
from separator.dsp.threads import thread_starmap
from separator.errors import InputError
from separator.model import Model
from separator.report.record import StemFile
from separator.service.provenance import SoundDigest
from separator.service.relinking import Replica
from separator.service.settings import Output
lazy from separator.report.overview import Overview


def _read_ahead(audio: Iterator[np.ndarray], thread: Executor) -> Iterator[np.ndarray]:
    coming = thread.submit(next, audio, None)
    while (block := coming.result()) is not None:
        coming = thread.submit(next, audio, None)
        yield block


@dataclass(frozen=True)
class Rendered:
    digests: dict[str, str]  # of each file
    gain: float  # that all files share, so that none clips
    sound: tuple[str, ...]  # a digest of each input channel


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """One take's stems, on their way into a folder."""

    recording: Recording
    model: Model
    stems: Sequence[StemFile]
    replicas: Sequence[Replica]
    output: Output
    metadata: Metadata
    folder: Path
    progress: Callable[[float], None]

    def write(self, overview: Overview | None) -> Rendered:
        """Write every file."""
        gain, sound = 1.0, SoundDigest(channel_count(self.recording))
        digests, peak = self._pass(map(sound.add, blocks(self.recording)), gain, overview)
        if peak >= self._ceiling:  # rare, so it is cheaper to start again than to look first
            gain = self._ceiling * (1 - 1e-6) / peak
            digests, _ = self._pass(blocks(self.recording), gain, None)
        for number, name in enumerate(digests):
            (self.folder / name).parent.mkdir(exist_ok=True)
            self._unfinished(number).rename(self.folder / name)
        return Rendered(digests, gain, sound.channels)

    def _unfinished(self, number: int) -> Path:
        """Until a file is whole, it has no name that a program would take for audio."""
        return self.folder / f"{number}.part"

    @property
    def _ceiling(self) -> float:
        return np.inf if self.output.bits == 32 else pcm.headroom(self.output.bits)

    def _open(self, stack: ExitStack) -> dict[str, Writer]:
        kind = FlacWriter if self.output.suffix == ".flac" else WavWriter
        forms: dict[str, Form] = {}
        for stem in self.stems:
            for file, name in ((stem.file, stem.name), (stem.bleed_file, f"{stem.name} bleed")):
                if file:
                    names = (name,) if len(stem.channels) == 1 else (f"{name} L", f"{name} R")
                    forms[file] = Form(
                        channels=len(names),
                        frames=self.recording.samples,
                        rate=self.recording.rate,
                        bits=self.output.bits,
                        metadata=replace(self.metadata, names=names),
                        seed=2 * stem.rows[0] + (file != stem.file),
                    )
        for replica in self.replicas:
            forms[replica.file] = Form(
                channels=len(replica.channels),
                frames=replica.span.stop - replica.span.start,
                rate=self.recording.rate,
                bits=self.output.bits,
                metadata=replica.metadata,
                seed=2 * len(self.model.mics) + len(forms),
            )
        return {file: kind(self._unfinished(n), form, stack) for n, (file, form) in enumerate(forms.items())}

    def _signals(self, block: np.ndarray, start: int) -> Iterator[tuple[str, np.ndarray]]:
        needs_tracks = self.output.keep_bleed or self.replicas
        tracks = self.recording.read(start, start + block.shape[1]) if needs_tracks else block
        best = dict(enumerate(tracks))  # for each channel, its stem if it has one
        for stem in self.stems:
            signal = block[stem.rows[0] : stem.rows[-1] + 1]
            if stem.sides:
                signal = np.array([side.gain for side in stem.sides], np.float32)[:, None] * signal
            yield stem.file, signal
            if stem.bleed_file:
                yield stem.bleed_file, tracks[list(stem.channels)] - signal
            best |= zip(stem.channels, signal, strict=True)
        for replica in self.replicas:
            inside = slice(max(replica.span.start - start, 0), max(replica.span.stop - start, 0))
            yield replica.file, np.array([best[channel][inside] for channel in replica.channels])

    def _separated(self, audio: Iterator[np.ndarray], overview: Overview | None) -> Iterable[np.ndarray]:
        if overview is None:
            return self.model.transform_blocks(audio)
        return overview.watch_stems(self.model.transform_blocks(overview.watch_input(audio)))

    def _pass(
        self, audio: Iterator[np.ndarray], gain: float, overview: Overview | None
    ) -> tuple[dict[str, str], float]:
        """The files' digests and the highest peak. Once that is over the ceiling, it is only measured."""
        peak, done = 0.0, 0

        def put(block: np.ndarray, start: int) -> None:
            nonlocal peak
            files, signals = zip(*self._signals(block, start), strict=True)
            top = np.max(thread_starmap(put_one, files, signals))
            if not np.isfinite(top):
                raise InputError(f"gives stems that are not finite after {start / self.recording.rate:.1f} s")
            peak = max(peak, float(top))

        def put_one(file: str, signal: np.ndarray) -> float:
            signal = signal if gain == 1 else signal * np.float32(gain)
            top = float(np.maximum(signal.max(initial=0), -signal.min(initial=0)))
            if top < self._ceiling and peak < self._ceiling:
                writers[file].write(signal)
            return top

        with ExitStack() as stack:
            writers = self._open(stack)
            reader, writer = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
            writing: list[Future[None]] = []
            for block in self._separated(_read_ahead(audio, reader), overview):
                writing.append(writer.submit(put, block, done))
                done += block.shape[1]
                self.progress(done / self.recording.samples)
                if len(writing) > 1:
                    writing.pop(0).result()
            for future in writing:
                future.result()
            return {file: writers[file].finish() for file in writers if peak < self._ceiling}, peak
