// The transport and the lanes. Each control changes the mixer's state and calls show(), which makes the page
// and the sound follow. Times are in seconds from the start of the take.

import { clamp, clock, fill, h, icon, setText } from "./dom.js";
import { Lane, drawRuler, drawWaveform, percent, timeAt, waveform } from "./lanes.js";

const SIDES = { before: "Before", after: "After", removed: "Removed" };
const MOST_VOLUME_DB = 24;
const STEP = 2; // seconds that an arrow key moves

export class Mixer extends EventTarget {
  time = 0;
  playing = false;
  side = "after";
  loop = null;
  level = 1; // the gain at which no choice of stems clips
  note = ""; // from the page
  selected = -1;
  #error = "";
  #latest;

  /**
   * `take` has `seconds`, `markers` and `stems`. `playback` is a Player, or has the same methods. The mixer
   * sends "tick" as the time moves, and "view" when it shows another stretch.
   */
  constructor(take, playback) {
    super();
    this.whole = this.view = { start: 0, stop: take.seconds };
    this.playback = playback;
    this.lanes = take.stems.map((stem, i) => new Lane(stem, (name) => this.toggle(name, i)));
    this.tools = h("div.tools");
    this.outline = waveform("The whole take", "outline");
    this.timeline = h("div", { id: "timeline" }, this.outline, h("i.playhead"));
    this.ruler = h("div.ruler", { "aria-hidden": true });
    this.flags = h("div.flags");
    this.markers = take.markers;
    const legend = h("div.note.legend", {}, h("i.was"), "Removed", h("i"), "Kept");
    this.head = h("div.head", {}, h("div.lane.overview", {}, this.tools, this.timeline), h("div.lane.axis", {}, legend, h("div", {}, this.flags, this.ruler)));
    this.board = h("section.card.mixer", { "aria-label": "Stems" }, this.head, this.lanes.map((lane) => lane.element));
    this.element = h("div", { id: "player" }, this.#transport(), this.board);
    for (const { wave } of this.lanes) this.seekBy(wave);
    new ResizeObserver(() => drawRuler(this.ruler, this.view)).observe(this.ruler);
    this.show();
  }

  #transport() {
    const shapes = [h("path.play", { d: "M8.5 5.5V18.5L19 12Z" }), h("path.pause", { d: "M7 6H10V18H7ZM14 6H17V18H14Z" })];
    const svg = h("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, shapes);
    this.play = h("button", { id: "play", title: "Play or pause (space)", onclick: () => this.playOrPause() }, svg);
    this.clock = h("b", { id: "time" });
    this.sides = Object.entries(SIDES).map(([id, word]) => h("button", { id, onclick: () => this.hear(id) }, word));
    const range = { min: -MOST_VOLUME_DB, max: MOST_VOLUME_DB, value: 0 };
    this.volume = h("input", { id: "volume", type: "range", ...range, "aria-label": "Volume", oninput: () => this.show() });
    this.message = h("p", { id: "message", role: "status" });
    this.keys = h("dl");
    this.listKeys({
      Space: "Play or pause",
      B: "Before or after",
      R: "Only what was removed",
      "← →": `Move by ${STEP} seconds`,
      "↑ ↓": "Choose a stem",
      "S, M": "Solo or mute it",
      "1 to 9": "Solo a stem",
      Esc: "Hear all stems",
    });
    return h("div.card.transport", {},
      this.play,
      h("div.time", {}, this.clock, h("span.muted", {}, ` / ${clock(this.whole.stop)}`)),
      h("div.switch", { role: "group", "aria-label": "What to hear" }, this.sides),
      h("label.volume", { title: "Volume" }, icon("M3 8V12H6L10 15.5V4.5L6 8ZM13 7.5Q15 10 13 12.5M15.5 5Q19.5 10 15.5 15"), this.volume),
      this.message,
      h("details.keys", {}, h("summary.note", {}, "Keys"), this.keys));
  }

  listKeys(meanings) {
    for (const [key, meaning] of Object.entries(meanings)) this.keys.append(h("dt", {}, h("kbd", {}, key)), h("dd", {}, meaning));
  }

  /** A click on this element, which shows the view, moves to that time. */
  seekBy(element) {
    element.addEventListener("click", (event) => this.go(timeAt(event, element, this.view)));
  }

  /** Obey the keyboard until `signal` is aborted. `more` maps further keys to what they do. */
  obeyKeys(signal, more = {}) {
    const actions = {
      " ": () => this.playOrPause(),
      b: () => this.hear(this.side === "before" ? "after" : "before"),
      r: () => this.hear(this.side === "removed" ? "after" : "removed"),
      arrowleft: () => this.go(this.time - STEP),
      arrowright: () => this.go(this.time + STEP),
      arrowup: () => this.select(this.selected - 1),
      arrowdown: () => this.select(this.selected + 1),
      s: () => this.toggle("solo", Math.max(this.selected, 0)),
      m: () => this.toggle("mute", Math.max(this.selected, 0)),
      escape: () => this.hearAll(),
      ...Object.fromEntries(this.lanes.slice(0, 9).map((_, i) => [i + 1, () => this.toggle("solo", i)])),
      ...more,
    };
    // A button pressed with the mouse gives up the focus, so that space still means play.
    document.addEventListener("click", (event) => event.detail && event.target.closest("button, summary")?.blur(), { capture: true, signal });
    document.addEventListener("keydown", (event) => {
      const key = event.key.toLowerCase();
      const owners = `dialog, select, input:not([type=range])${key === " " ? ", button, summary" : /^(arrow|home)/.test(key) ? ", input, .scroll" : ""}`;
      if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest(owners) || !actions[key]) return;
      event.preventDefault();
      actions[key]();
    }, { signal });
  }

  /** Show another stretch of the take. Its waveforms are the page's to `draw`. */
  look(view) {
    this.view = view;
    drawRuler(this.ruler, view);
    const inside = this.markers.filter(({ time }) => time >= view.start && time < view.stop);
    fill(this.flags, inside.map(({ time, label }) =>
      h("button", { style: `left: ${percent(time, view)}`, title: `${clock(time)} ${label}`, onclick: () => this.go(time) }, label || "Marker")));
    this.show();
    this.dispatchEvent(new Event("view"));
  }

  /** `waves` has, for each stem, its heights before and after. */
  draw(waves) {
    waves.forEach((sides, i) => drawWaveform(this.lanes[i].waveform, ...sides));
  }

  /** Move to a time, and play from there or wait there. */
  async go(time, playing = this.playing, playback = this.playback) {
    const latest = (this.#latest = {});
    const { start, stop } = this.loop ?? this.whole;
    this.playback.stop();
    Object.assign(this, { playback, playing, time: clamp(time, start, Math.max(start, stop - 0.05)) });
    this.#error = "";
    const played = playing && playback.play(this.time, this.loop);
    this.show();
    if (!playing) return;
    const follow = () => {
      if (latest !== this.#latest) return;
      this.#showTime();
      requestAnimationFrame(follow);
    };
    follow();
    const error = await played.then(() => "", (error) => error.message);
    if (latest !== this.#latest) return;
    this.go(error ? this.time : 0, false);
    this.#error = error;
    this.show();
  }

  playOrPause() {
    this.#showTime();
    this.go(this.time, !this.playing);
  }

  hear(side) {
    this.side = side;
    this.show();
  }

  select(index) {
    this.selected = clamp(index, 0, this.lanes.length - 1);
    this.lanes[this.selected].element.scrollIntoView({ block: "nearest" });
    this.show();
  }

  toggle(name, index) {
    this.lanes[index][name] = !this.lanes[index][name];
    this.selected = index;
    this.show();
  }

  hearAll() {
    for (const lane of this.lanes) lane.solo = lane.mute = false;
    this.show();
  }

  #showTime() {
    if (this.playing && this.playback.run) this.time = this.playback.time;
    this.play.classList.toggle("waiting", Boolean(this.playing && this.playback.run && this.playback.waiting));
    setText(this.clock, clock(this.time));
    const left = percent(this.time, this.view);
    for (const playhead of this.element.getElementsByClassName("playhead")) playhead.style.left = left;
    this.timeline.querySelector(".playhead").style.left = percent(this.time, this.whole);
    this.dispatchEvent(new Event("tick"));
  }

  /** Stems that have one mic share its clip, so that it is not heard twice. */
  #gains(stems, side) {
    const level = Math.min(this.level, this.playback.mostGain);
    const headroom = Math.floor(20 * Math.log10(this.playback.mostGain / level));
    this.volume.max = Math.min(MOST_VOLUME_DB, headroom);
    const gain = level * 10 ** (this.volume.value / 20);
    const signs = { before: { before: 1 }, after: { after: 1 }, removed: { before: 1, after: -1 } }[side];
    return new Map(stems.flatMap((stem) => Object.entries(signs).map(([clip, sign]) => [stem[clip], sign * gain])));
  }

  #sameness(stems) {
    if (!this.playback.comparable || !stems.length || stems.some((stem) => stem.verdict !== "unchanged")) return "";
    const which = stems.length === 1 ? `${stems[0].name} is` : stems.length === this.lanes.length ? "every track is" : "these tracks are";
    return `Before and after are the same: ${which} unchanged.`;
  }

  show() {
    const side = this.playback.comparable ? this.side : "after";
    const soloed = this.lanes.filter((lane) => lane.solo);
    const audible = soloed.length ? soloed : this.lanes.filter((lane) => !lane.mute);
    const stems = audible.map((lane) => lane.stem);
    this.playback.mix(this.#gains(stems, side));

    this.element.dataset.side = side;
    this.play.setAttribute("aria-label", this.playing ? "Pause" : "Play");
    for (const button of this.sides) {
      button.setAttribute("aria-pressed", button.id === side);
      button.disabled = button.id !== "after" && !this.playback.comparable;
    }
    const fine = Number(this.loop?.stop - this.loop?.start < 10);
    const looping = this.loop ? `Looping ${clock(this.loop.start, fine)} to ${clock(this.loop.stop, fine)}.` : "";
    setText(this.message, this.#error || [looping, this.#sameness(stems), this.note].filter(Boolean).join(" "));
    this.message.className = this.#error ? "poor" : "";
    this.lanes.forEach((lane, i) => lane.show(audible.includes(lane), i === this.selected));
    this.#showTime();
  }

  close() {
    this.go(this.time, false);
    this.playback.close();
  }
}
