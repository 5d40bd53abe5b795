"""The pages in real Chromium, opened from disk."""

import shutil

import numpy as np
import pytest
from browsers import LISTENER, listen, match, press_play
from playwright.sync_api import expect
from recorders import RATE, mixture, run, sound, stems_in, wav

NAMES = ["<img src=x onerror=alert(1)>", '</script>{{ 7*7 }} & "50%" #1']
TAKE = "Take #1 & 100% 'live' é"

# Starts the second file 40 ms late, and notes how far apart the two are when they are first turned up.
LATE_SECOND_FILE = """
const own = (name) => Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, name);
const [time, volume, made] = [own("currentTime"), own("volume"), new Set()];
performance.now = () => 0; // however slow the machine, the page does not run out of patience
Object.defineProperty(HTMLMediaElement.prototype, "currentTime", { ...time, set(seconds) {
  time.set.call(this, seconds + 0.04 * [...made.add(this)].indexOf(this));
} });
Object.defineProperty(HTMLMediaElement.prototype, "volume", { ...volume, set(level) {
  const [first, second] = made;
  if (level > 0.01) window.apartWhenHeard ??= [Math.abs(first.currentTime - second.currentTime)];
  volume.set.call(this, level);
} });
"""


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
        ("#removed", tracks[1] - stems[1]),
        ("#after", stems[1]),
    ]:
        page.click(control)
        _, gain, error = match(listen(page), signal)
        assert error < (0.1 if control == "#removed" else 1e-3), control  # the copies are of 15 bits at most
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

    expect(page.get_by_role("status")).to_contain_text(f"Looping {minutes}:{seconds:02} to")
    page.keyboard.press("Space")
    paused_at = page.locator("#time").inner_text()
    for view in ("Passage 1", "Passage 2", "Whole take"):
        page.get_by_role("button", name=view).click()
        assert (page.locator("#time").inner_text() == paused_at) == (view != "Passage 1")
    page.keyboard.press("Space")
    expect(page.locator("#before")).to_be_disabled()
    wave = page.locator(".wave").first
    wave.click(position={"x": wave.bounding_box()["width"] * 2 / 3, "y": 9})
    page.wait_for_function("media.size == 2 && [...media].every(m => m.volume > 0.01 && m.currentTime > 59)")
    page.click(".solo >> nth=1")
    assert page.evaluate("[...media].map(m => m.volume < 1e-6)") == [True, False]
    assert not listen(page).any()
    volumes = []
    for decibels in ("0", "-6"):  # this take is quiet, and no file can be played louder than it is
        page.fill("#volume", decibels)
        volumes.append(page.evaluate("[...media][1].volume"))
    assert volumes == pytest.approx([1, 0.5], rel=0.01)


def test_stem_files_that_start_apart_are_silent_until_they_are_in_step(page, out):
    page.add_init_script(LATE_SECOND_FILE)
    page.goto((out / "long" / "report.html").as_uri())
    page.get_by_role("button", name="Whole take").click()
    page.click("#play")
    assert page.wait_for_function("window.apartWhenHeard").json_value()[0] < 0.005


def test_a_refusal_to_play_is_explained(page, out):
    refusal = 'Promise.reject(new DOMException("", "NotAllowedError"))'
    page.goto((out / "long" / "report.html").as_uri())
    page.evaluate(f"() => {{ HTMLMediaElement.prototype.play = () => {refusal}; }}")
    page.get_by_role("button", name="Whole take").click()
    page.click("#play")
    expect(page.get_by_role("status")).to_contain_text("did not let the stem files play")
    expect(page.locator("#play")).to_have_attribute("aria-label", "Play")


def test_many_tracks_with_long_names_can_be_told_apart_reached_by_key_and_seen_on_a_phone(page, tmp_path):
    names = [f"Live at the Town Hall, second night - Mic {letter}" for letter in "ABCDEFGHIJK"]
    audio = sound(len(names)) * np.r_[1e-3, np.ones(10)][:, None]
    take = wav(tmp_path / "set" / "day" / "take.wav", np.tile(audio, 8), names=names, bits=32)
    assert (
        run(
            "separate", take.parents[1], "-o", tmp_path / "out", "--leave", "1-11", "--method", "bleed"
        ).exit_code
        == 0
    )
    page.set_viewport_size({"width": 360, "height": 800})
    page.goto((tmp_path / "out" / "day" / "take" / "report.html").as_uri())
    expect(page.locator(".stem .name")).to_have_text([f"…Mic {letter}" for letter in "ABCDEFGHIJK"])
    for key in [*["ArrowDown"] * 11, "s"]:
        page.keyboard.press(key)
    expect(page.locator(".solo").last).to_have_attribute("aria-pressed", "true")
    expect(page.get_by_role("status")).to_contain_text(f"the same: {names[-1]} is unchanged")
    faint, loud = page.locator(".wave .after").evaluate_all("paths => paths.map(p => p.getBBox().height)")[:2]
    assert faint < loud / 5
    expect(page.locator(".leaks li")).to_have_count(11)
    edges = page.locator("main *:visible").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert max(edges) <= 360
    page.get_by_role("link", name="All takes").click()
    expect(page.locator("h1")).to_have_text("1 take")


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
