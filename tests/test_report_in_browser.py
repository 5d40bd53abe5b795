"""The pages in real Chromium, opened from disk. Set CHROMIUM to its path if it is not on PATH."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from recorders import RATE, mixture, run, stems_in, wav

NAMES = ["<img src=x onerror=alert(1)>", '</script>{{ 7*7 }} & "50%" #1']
TAKE = "Take #1 & 100% 'live' é"

# Copies all that the page sends to the speakers into `tap`, and keeps the media elements that it plays.
LISTENER = """
window.AudioContext = class extends AudioContext {
  constructor() {
    super({ sampleRate: RATE });
    window.tap = new AnalyserNode(this, { fftSize: 4096 });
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
""".replace("RATE", str(RATE))


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome", "chrome"]
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip("no Chromium on PATH or in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    """A page that fails its test on any console message, dialog or request that leaves the disk."""
    page, faults = browser.new_page(), []
    page.add_init_script(LISTENER)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A short take, a long one and a failed one, moved after the run, with their inputs gone."""
    root = tmp_path_factory.mktemp("pages")
    wav(root / "in" / f"{TAKE}.wav", mixture(frames=4 * RATE), names=NAMES)
    wav(root / "in" / "long.wav", mixture(frames=90 * RATE), names=NAMES)
    wav(root / "in" / "silent &amp; sad.wav", 0 * mixture())
    for path in (root / "in").iterdir():
        run("separate", path, "-o", root / "out", "--no-refine")
    shutil.rmtree(root / "in")
    return (root / "out").rename(root / "moved")


def listen(page):
    """A quarter of a second of what the page plays from now on."""
    page.wait_for_function("window.tap")
    page.wait_for_function(
        "at => tap.context.currentTime > at + 0.5", arg=page.evaluate("tap.context.currentTime")
    )
    return np.array(
        page.evaluate("{ const x = new Float32Array(4096); tap.getFloatTimeDomainData(x); [...x] }")
    )


def press_play(page):
    page.get_by_role("button", name="Play").click()
    expect(page.locator("#time")).not_to_have_text(page.locator("#time").inner_text(), timeout=30_000)


def match(heard, signal):
    """Where ``heard`` lies in ``signal``, which loops; its gain; and the part of its power that differs."""
    spectrum = np.fft.rfft(signal) * np.fft.rfft(heard, len(signal)).conj()
    start = np.fft.irfft(spectrum).argmax()
    piece = np.roll(signal, -start)[: len(heard)]
    gain = heard @ piece / (piece @ piece)
    return start, gain, np.sum((heard - gain * piece) ** 2) / np.sum(heard**2)


def test_it_plays_in_step_and_solo_mute_and_the_switch_change_what_is_heard(page, out):
    tracks, stems = mixture(frames=4 * RATE), stems_in(out / TAKE)
    page.goto((out / TAKE / "report.html").as_uri())
    press_play(page)
    gains = []
    for control, signal in [
        ("#after", stems.sum(axis=0)),  # one sample out of step, and this would not match
        (".solo >> nth=0", stems[0]),
        ("#before", tracks[0]),
        (".solo >> nth=0", tracks.sum(axis=0)),
        (".mute >> nth=0", tracks[1]),
        ("#after", stems[1]),
    ]:
        page.click(control)
        _, gain, error = match(listen(page), signal)
        assert error < 1e-3, control
        gains.append(gain)
    assert gains == pytest.approx([gains[0]] * len(gains), rel=0.01)
    page.keyboard.press("b")
    assert match(listen(page), tracks[1])[2] < 1e-3
    page.keyboard.press("Space")
    assert not listen(page).any()


def test_a_long_take_plays_its_passages_and_its_stem_files(page, out):
    stems = stems_in(out / "long")
    page.goto((out / "long" / "report.html").as_uri())
    page.get_by_role("button", name="Passage 2").click()
    minutes, seconds = map(int, page.locator("#time").inner_text().split(":"))
    passage = stems.sum(axis=0)[(60 * minutes + seconds) * RATE :][: 10 * RATE]
    press_play(page)
    assert match(listen(page), passage)[2] < 1e-3

    page.get_by_role("button", name="Whole take").click()
    expect(page.locator("#before")).to_be_disabled()
    wave = page.locator(".wave").first
    wave.click(position={"x": wave.bounding_box()["width"] * 2 / 3, "y": 9})
    page.wait_for_function("media.size == 2 && [...media].every(m => !m.paused && m.currentTime > 60.5)")
    page.click(".solo >> nth=1")
    assert page.evaluate("[...media].map(m => m.muted)") == [True, False]
    assert not listen(page).any()


def test_a_missing_folder_of_sounds_is_explained(browser, out, tmp_path):
    page = browser.new_page()
    shutil.copy(out / TAKE / "report.html", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    page.click("#play")
    expect(page.get_by_role("status")).to_contain_text("report_files/passage-1.js is missing")
    page.close()


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_the_index_leads_to_pages_that_fit_and_show_names_as_text(page, out, width, scheme):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto((out / "index.html").as_uri())
    expect(page.locator(".takes h2")).to_have_text(["long", "silent &amp; sad", TAKE])
    assert page.evaluate("document.documentElement.scrollWidth") == width

    page.get_by_role("link", name=TAKE).click()
    expect(page.locator("h1")).to_have_text(TAKE)
    expect(page.locator(".stem .name")).to_have_text(NAMES)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    widths = (
        "Promise.all([...document.images].map(i => (i.loading = 'eager', i.decode().then(() => i.width))))"
    )
    assert len(page.evaluate(widths)) == 4
    red = int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])
    assert (red < 128) == (scheme == "dark")
