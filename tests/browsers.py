"""Finding a browser, and hearing what a page plays."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

# Copies all that the page sends to the speakers into `tap`, and keeps the media elements that it plays.
LISTENER = """
window.AudioContext = class extends AudioContext {
  constructor(options) {
    super(options);
    window.tap = new AnalyserNode(this, { fftSize: 32768 });
  }
};
const { connect } = AudioNode.prototype;
AudioNode.prototype.connect = function (target) {
  if (target === this.context.destination) connect.call(this, tap);
  return connect.call(this, target);
};
window.media = new Set();
const { play } = HTMLMediaElement.prototype;
HTMLMediaElement.prototype.play = function () {
  media.add(this);
  return play.call(this);
};
"""


def executable(variable, *names):
    """A browser from an environment variable or from PATH. The test is skipped without it."""
    found = next(filter(None, map(shutil.which, [os.environ.get(variable, names[0]), *names])), None)
    return found or pytest.skip(f"no {names[0]} on PATH or in {variable}")


def listen(page, samples=4096):
    """So many samples of what the page plays from now on, heard while it did not wait for any."""
    script = """async (samples) => {
      const pause = () => new Promise((resolve) => setTimeout(resolve, 5));
      while (!window.tap) await pause();
      const { context } = tap;
      const seconds = 0.15 + samples / context.sampleRate;
      for (let from = context.currentTime; context.currentTime < from + seconds; ) {
        await pause();
        if (document.querySelector("#play.waiting")) from = context.currentTime;
      }
      const heard = new Float32Array(32768);
      tap.getFloatTimeDomainData(heard);
      return [...heard.slice(-samples)];
    }"""
    return np.array(page.evaluate(script, samples))


def press_play(page):
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#time")).not_to_have_text(page.locator("#time").inner_text())


def match(heard, signal):
    """Where ``heard`` lies in ``signal``, which loops; its gain; and the part of its power that differs."""
    spectrum = np.fft.rfft(signal.astype(float)) * np.fft.rfft(heard, len(signal)).conj()
    energy = np.cumsum(np.square(np.r_[0, signal, signal[: len(heard)]], dtype=float))
    sizes = np.sqrt(energy[len(heard) :][: len(signal)] - energy[: len(signal)] + 1e-12)
    start = (np.fft.irfft(spectrum, len(signal)) / sizes).argmax()
    piece = np.roll(signal, -start)[: len(heard)]
    gain = heard @ piece / (piece @ piece)
    return start, gain, np.sum((heard - gain * piece) ** 2) / np.sum(heard**2)
