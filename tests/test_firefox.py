"""The app and the report load and decode in real Firefox. Set FIREFOX to its path if it is not on PATH."""

import json
import re
import subprocess

import numpy as np
import pytest
from apps import PATIENCE, eventually
from browsers import executable, match
from recorders import RATE, mixture, run, stems_in, wav
from websockets.sync.client import connect

# With no sound card, Firefox keeps its audio clock stopped. So the page plays into an offline context.
RECORDER = """
window.AudioContext = class extends OfflineAudioContext {
  constructor({ sampleRate }) {
    super(1, sampleRate, sampleRate);
    window.recorder = this;
  }
  async resume() {}
};
"""


class Firefox:
    """One tab, over WebDriver BiDi. Playwright drives only its own build of Firefox."""

    def __init__(self, socket):
        self._socket = socket
        self._call("session.new", capabilities={})
        self._tab = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": 0, "method": method, "params": params}))
        answer = json.loads(self._socket.recv(PATIENCE))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    def evaluate(self, code):
        settings = {"target": {"context": self._tab}, "awaitPromise": True, "userActivation": True}
        outcome = self._call("script.evaluate", expression=code, **settings)
        assert outcome["type"] == "success", outcome
        return outcome["result"].get("value")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path, profile = executable("FIREFOX", "firefox", "firefox-esr"), tmp_path_factory.mktemp("firefox")
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with (profile / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            address = eventually(lambda: re.search(r"(ws://\S+)\s", (profile / "log").read_text()))[1]
            with connect(f"{address}/session", proxy=None, open_timeout=PATIENCE) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


@pytest.mark.parametrize("page", ["app", "report"])
def test_a_page_loads_draws_and_plays_the_stems(firefox, app, tmp_path, out, page):
    take = wav(tmp_path / "take.wav", mixture(frames=5 * RATE))
    run("separate", take, "-o", out, "--no-refine")
    address = f"{app.address}#take/{app.open(take)['take']}"
    firefox.goto(address if page == "app" else (out / "take" / "report.html").as_uri())
    eventually(lambda: firefox.evaluate("document.querySelectorAll('.wave .after[d]').length == 2"))
    eventually(lambda: firefox.evaluate("!document.getElementById('before').disabled"))
    firefox.evaluate(f"{RECORDER} document.getElementById('play').click()")
    eventually(lambda: firefox.evaluate("!document.querySelector('#play.waiting')"))
    heard = firefox.evaluate("recorder.startRendering().then((sound) => String(sound.getChannelData(0)))")
    heard = np.array(heard.split(","), float)[RATE // 2 :]
    assert match(heard, stems_in(out / "take").sum(axis=0))[2] < 1e-3
