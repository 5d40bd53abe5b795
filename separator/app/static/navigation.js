// Zooming, scrolling and looping, for a mixer that can show and play any moment.

import { clamp, fill, h } from "./shared/dom.js";
import { percent, timeAt } from "./shared/lanes.js";
import { button, iconButton } from "./widgets.js";

const SHORTEST_VIEW = 0.05; // seconds
const SHORTEST_LOOP = 0.25;
const USUAL_LOOP = 4;
const DRAG_PIXELS = 5;

export class Navigation {
  keys = {
    "+": () => this.zoom(1 / 2),
    "=": () => this.zoom(1 / 2),
    "-": () => this.zoom(2),
    0: () => this.zoom(Infinity),
    l: () => this.toggleLoop(),
    home: () => this.seek(0),
  };
  #dragged = null; // the stretch that is being drawn as a loop
  #followed = 0; // the time at the last tick

  constructor(mixer) {
    this.mixer = mixer;
    this.frame = h("i.frame");
    this.loopButton = button("Loop", this.keys.l, "", { title: "Loop (L), or drag across a waveform" });
    fill(mixer.tools, iconButton("minus", "Zoom out", this.keys["-"]), iconButton("plus", "Zoom in", this.keys["+"]), button("All", this.keys[0], "", { title: "Show the whole take (0)" }), this.loopButton);
    mixer.listKeys({ "+ − 0": "Zoom in, out, or to the whole", L: "Loop, or stop looping", Home: "Go to the start" });
    mixer.timeline.append(this.frame, h("i.looped"));
    mixer.timeline.onclick = (event) => this.seek(timeAt(event, mixer.timeline, mixer.whole));
    mixer.addEventListener("view", () => this.#show());
    mixer.addEventListener("tick", () => this.#follow());
    for (const { wave } of mixer.lanes) {
      wave.addEventListener("wheel", (event) => this.#wheel(event, wave), { passive: false });
      wave.addEventListener("pointerdown", (event) => this.#drag(event, wave));
      wave.addEventListener("click", (event) => this.#click(event, wave), { capture: true });
    }
  }

  get #length() {
    return this.mixer.view.stop - this.mixer.view.start;
  }

  #look(start, length = this.#length) {
    start = clamp(start, 0, this.mixer.whole.stop - length);
    this.mixer.look({ start, stop: start + length });
  }

  /** The time `about` keeps its place on the page. */
  zoom(factor, about = clamp(this.mixer.time, this.mixer.view.start, this.mixer.view.stop)) {
    const length = clamp(this.#length * factor, SHORTEST_VIEW, this.mixer.whole.stop);
    this.#look(about - ((about - this.mixer.view.start) * length) / this.#length, length);
  }

  seek(time) {
    const { mixer } = this;
    if (time < mixer.loop?.start || time > mixer.loop?.stop) mixer.loop = null;
    mixer.go(time);
    if (time < mixer.view.start || time > mixer.view.stop) this.#look(time - this.#length / 2);
    this.#show();
  }

  /** A new loop is the view if that is zoomed in, and otherwise the next few seconds. */
  toggleLoop() {
    const { mixer } = this;
    const start = clamp(mixer.time, 0, mixer.whole.stop - USUAL_LOOP);
    const stretch = this.#length < mixer.whole.stop ? mixer.view : { start, stop: start + USUAL_LOOP };
    this.#setLoop(mixer.loop ? null : stretch);
  }

  #setLoop(stretch) {
    const { mixer } = this;
    const start = stretch && clamp(stretch.start, 0, mixer.whole.stop - SHORTEST_LOOP);
    mixer.loop = stretch && { start, stop: Math.min(Math.max(stretch.stop, start + SHORTEST_LOOP), mixer.whole.stop) };
    mixer.go(mixer.time > mixer.loop?.stop ? start : mixer.time);
    this.#show();
  }

  /** Turn the page when the playhead leaves it, but not when the user has scrolled away. */
  #follow() {
    const { time, view, loop } = this.mixer;
    const inside = (moment) => moment >= view.start && moment <= view.stop;
    const left = inside(this.#followed) && !inside(time);
    this.#followed = time;
    if (left && !(loop && this.#length >= loop.stop - loop.start)) this.#look(time - this.#length / 20);
  }

  #wheel(event, wave) {
    const sideways = event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), timeAt(event, wave, this.mixer.view));
    else if (sideways) this.#look(this.mixer.view.start + (this.#length * sideways) / wave.clientWidth);
    else return;
    event.preventDefault();
  }

  #drag(down, wave) {
    if (down.button) return;
    const from = timeAt(down, wave, this.mixer.view);
    this.#dragged = null;
    wave.setPointerCapture(down.pointerId);
    wave.onpointermove = (event) => {
      if (!this.#dragged && Math.abs(event.clientX - down.clientX) < DRAG_PIXELS) return;
      const to = timeAt(event, wave, this.mixer.view);
      this.#dragged = { start: Math.min(from, to), stop: Math.max(from, to) };
      this.#show(this.#dragged);
    };
    wave.onpointerup = wave.onpointercancel = (event) => {
      wave.onpointermove = wave.onpointerup = wave.onpointercancel = null;
      if (this.#dragged && event.type === "pointerup") this.#setLoop(this.#dragged);
      else this.#show();
    };
  }

  /** In place of the mixer's own, which would take the end of a drag for a click, and stay in the loop. */
  #click(event, wave) {
    event.stopImmediatePropagation();
    if (!this.#dragged) this.seek(timeAt(event, wave, this.mixer.view));
  }

  #show(loop = this.mixer.loop) {
    const { mixer } = this;
    const place = (element, stretch, view) => {
      element.hidden = !stretch || stretch.stop - stretch.start >= mixer.whole.stop;
      if (stretch) element.style.cssText = `left: ${percent(stretch.start, view)}; right: calc(100% - ${percent(stretch.stop, view)})`;
    };
    place(this.frame, mixer.view, mixer.whole);
    place(mixer.timeline.querySelector(".looped"), loop, mixer.whole);
    for (const { wave } of mixer.lanes) place(wave.querySelector(".looped"), loop, mixer.view);
    this.loopButton.setAttribute("aria-pressed", Boolean(loop));
  }
}
