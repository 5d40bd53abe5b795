"""Other libraries, used as their manuals say and told the number of sources.

As a program, one of them from a file to stems: python benchmarks/peers.py PEER RECORDING FOLDER SOURCES
It imports nothing of separator, so that a peer's start-up time is its own.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile as sf

WINDOW_SECONDS = 0.256
ITERATIONS = {"auxiva": 30, "ilrma": 50, "fastmnmf2": 50}


def _best_mics(power: np.ndarray) -> np.ndarray:
    """For each output, the mic in which it has the largest share; ``power`` is (mics, outputs)."""
    return (power / power.sum(axis=1, keepdims=True)).argmax(axis=0)


def scikit_learn(x: np.ndarray, rate: int, sources: int) -> np.ndarray:
    from sklearn.decomposition import FastICA

    return FastICA(sources, whiten_solver="eigh", random_state=0).fit_transform(x.T).T


def picard(x: np.ndarray, rate: int, sources: int) -> np.ndarray:
    import picard

    return picard.picard(x.astype(float), n_components=sources, ortho=False, extended=True, random_state=0)[2]


def pyroomacoustics(method: str, x: np.ndarray, rate: int, sources: int) -> np.ndarray:
    import pyroomacoustics as pra

    np.random.seed(0)  # noqa: NPY002  (its methods start from the global generator)
    size = 2 ** round(np.log2(WINDOW_SECONDS * rate))
    hop, window = size // 4, pra.hann(size)
    spectra = pra.transform.stft.analysis(np.pad(x.T, ((0, size), (0, 0))), size, hop, win=window)
    passes = ITERATIONS[method]
    if method == "fastmnmf2":
        images = pra.bss.fastmnmf2(spectra, n_src=sources, n_iter=passes, mic_index="all")
        mics = _best_mics(np.sum(np.abs(images) ** 2, axis=(1, 2)))
        stems = np.stack([images[mic, ..., n] for n, mic in enumerate(mics)], axis=2)
    else:
        outputs, unmixing = getattr(pra.bss, method)(
            spectra, n_iter=passes, proj_back=False, return_filters=True
        )
        mixing = np.linalg.pinv(unmixing)
        mics = _best_mics(np.einsum("fmn,fn->mn", np.abs(mixing) ** 2, np.sum(np.abs(outputs) ** 2, axis=0)))
        stems = outputs * mixing[:, mics, np.arange(len(mics))]
    dual = pra.transform.stft.compute_synthesis_window(window, hop)
    return pra.transform.stft.synthesis(stems, size, hop, win=dual)[size - hop :][: x.shape[1]].T


# Each takes (channels, samples), the rate and the number of sources, and gives (outputs, samples).
PEERS: dict[str, Callable[[np.ndarray, int, int], np.ndarray]] = {
    "scikit-learn": scikit_learn,
    "picard": picard,
    **{method: partial(pyroomacoustics, method) for method in ITERATIONS},
}


def main(peer: str, recording: str, folder: str, sources: str) -> None:
    """The peer "copy" only reads the recording and writes its channels."""
    audio, rate = sf.read(recording, dtype="float32")
    stems = audio.T if peer == "copy" else PEERS[peer](audio.T, rate, int(sources))
    Path(folder).mkdir(parents=True)
    for number, stem in enumerate(stems, 1):
        sf.write(Path(folder, f"{number:02}.wav"), stem, rate, "FLOAT")


if __name__ == "__main__":
    main(*sys.argv[1:])
