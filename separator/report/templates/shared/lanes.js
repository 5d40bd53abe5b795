// Drawing the stems over time: their lanes, their waveforms and the ruler.

import { clock, fill, h } from "./dom.js";

const TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];

export const percent = (time, { start, stop }) => `${(100 * (time - start)) / (stop - start)}%`;
export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** The time under the pointer, in an element that shows `view`. */
export function timeAt(event, element, view) {
  const { left, width } = element.getBoundingClientRect();
  return view.start + ((event.clientX - left) / width) * (view.stop - view.start);
}

export function waveform(label, ...classes) {
  const svg = h("svg", { preserveAspectRatio: "none", role: "img", "aria-label": label });
  return fill(svg, classes.map((name) => h(`path.${name}`)));
}

/** Give each path of a `waveform` its heights: a byte for each column, in base 64. */
export function drawWaveform(svg, ...series) {
  series.map(fromBase64).forEach((heights, i) => {
    const top = Array.from(heights, (height, x) => `${x + 0.5} ${-height}`);
    const bottom = Array.from(heights, (height, x) => `${x + 0.5} ${height}`).reverse();
    svg.setAttribute("viewBox", `0 -280 ${heights.length} 560`);
    svg.children[i].setAttribute("d", `M${top.join(" ")} ${bottom.join(" ")}Z`);
  });
}

export function drawRuler(ruler, view) {
  const length = view.stop - view.start;
  const step = TICKS.find((step) => step * Math.max(3, ruler.clientWidth / 110) >= length) ?? TICKS.at(-1);
  const ticks = [];
  for (let n = Math.ceil(view.start / step); n * step < view.start + 0.93 * length; n++) {
    ticks.push(h("span", { style: `left: ${percent(n * step, view)}` }, clock(n * step, step < 0.1 ? 2 : Number(step < 1))));
  }
  fill(ruler, ticks);
}

/** One stem's row. `toggle` is called with "mute" or "solo". */
export class Lane {
  mute = false;
  solo = false;

  constructor(stem, toggle) {
    const button = (name, word) =>
      h(`button.${name}`, { "aria-label": `${word} ${stem.name}`, title: `${word} (${word[0]})`, onclick: () => toggle(name) }, word[0]);
    this.buttons = { mute: button("mute", "Mute"), solo: button("solo", "Solo") };
    this.verdict = h("div.verdict");
    this.waveform = waveform(`Waveform of ${stem.name}`, "before", "after");
    this.wave = h("div.wave", {}, this.waveform, h("i.looped"), h("i.playhead"));
    const name = h("h3.name", { title: stem.name }, h("bdi", {}, stem.label));
    const controls = h("div.controls", {}, h("div.title", {}, name, this.verdict), Object.values(this.buttons));
    this.element = h("div.lane.stem", { style: `--hue: ${stem.hue}` }, controls, this.wave);
    this.describe(stem);
  }

  describe(stem) {
    this.stem = stem;
    const badge = h(`span.badge.${stem.verdict}`, { title: stem.detail }, stem.rating);
    fill(this.verdict, stem.rating ? badge : null, h("span.note", {}, stem.role));
  }

  show(audible, selected) {
    this.element.classList.toggle("silent", !audible);
    this.element.classList.toggle("selected", selected);
    for (const name of ["mute", "solo"]) this.buttons[name].setAttribute("aria-pressed", this[name]);
  }
}
