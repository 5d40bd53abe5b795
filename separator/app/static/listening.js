// A mixer for a sound on the server: its audio a piece at a time, and its waveforms for the view.

import { Navigation } from "./navigation.js";
import { get, request } from "./server.js";
import { clamp } from "./shared/dom.js";
import { drawWaveform } from "./shared/lanes.js";
import { Mixer } from "./shared/mixer.js";
import { Player } from "./shared/player.js";

const KEPT_BYTES = 100e6; // of audio, so that a short loop is read only once
const QUICK_VIEW = 30; // seconds that are drawn for a change at once; more would hold its fit back

export class Listening {
  #pieces = new Map();
  #closing = new AbortController();
  #drawn; // the view that the waveforms show, and their number of columns
  #due = false;
  #drawing = false;
  #level = Infinity;

  constructor(id, sound) {
    Object.assign(this, { id, sound });
    this.player = new Player(sound.rate, sound.samples, (start, stop) => this.#read(start, stop));
    this.player.comparable = sound.comparable;
    this.mixer = new Mixer(sound, this.player);
    this.mixer.addEventListener("view", () => (this.#stretch(), this.#draw()));
    this.mixer.obeyKeys(this.#closing.signal, new Navigation(this.mixer).keys);
    queueMicrotask(() => this.mixer.look(this.mixer.whole)); // once it is on the page, and has a width
  }

  /** Whether this is another version of the same stems. */
  fits({ rate, samples, stems }) {
    const own = this.sound;
    return rate === own.rate && samples === own.samples && String(stems.map((s) => s.after)) === String(own.stems.map((s) => s.after));
  }

  /** Go on with a version that `fits`, without a gap. */
  follow(sound) {
    const { version } = this.sound;
    this.sound = sound;
    if (sound.version === version) return;
    this.#pieces = new Map();
    this.player.comparable = sound.comparable;
    this.player.refresh();
    sound.stems.forEach((stem, i) => this.mixer.lanes[i].describe(stem));
    this.mixer.markers = sound.markers;
    this.mixer.look(this.mixer.view);
  }

  async #read(start, stop) {
    const [pieces, key] = [this.#pieces, `start=${start}&stop=${stop}`];
    if (pieces.has(key)) return pieces.get(key);
    const response = await request("GET", `sounds/${this.id}/audio?${key}`);
    const samples = new Float32Array(await response.arrayBuffer());
    let taken = 0;
    const channel = () => samples.subarray(taken, (taken += stop - start));
    const clips = new Map(JSON.parse(response.headers.get("X-Clips")).map(([name, length]) => [name, Array.from({ length }, channel)]));
    pieces.set(key, clips);
    if (pieces.size * (samples.byteLength / (stop - start)) * this.sound.rate > KEPT_BYTES) pieces.delete(pieces.keys().next().value);
    const level = Number(response.headers.get("X-Level"));
    if (level < this.#level) {
      this.mixer.level = this.#level = level;
      this.mixer.show();
    }
    return clips;
  }

  /** Move what is drawn to its place in the view, until the view's own drawing comes. */
  #stretch() {
    if (!this.#drawn) return;
    const { view, columns } = this.#drawn;
    const column = (time) => (columns * (time - view.start)) / (view.stop - view.start);
    const [first, last] = [column(this.mixer.view.start), column(this.mixer.view.stop)];
    for (const { waveform } of this.mixer.lanes) Object.assign(waveform.viewBox.baseVal, { x: first, width: last - first });
  }

  /** One request at a time, for the latest view, and none while the sound or a fit needs the machine. */
  async #draw() {
    this.#due = true;
    if (this.#drawing) return;
    this.#drawing = true;
    const { mixer, player } = this;
    while (this.#due && !this.#closing.signal.aborted) {
      await new Promise((resolve) => setTimeout(resolve, 30));
      const awaitsFit = this.sound.state === "near" && this.#drawn && mixer.view.stop - mixer.view.start > QUICK_VIEW;
      if (awaitsFit || (player.run && player.hungry)) continue;
      this.#due = false;
      const { view } = mixer;
      const [start, stop] = [view.start, view.stop].map((time) => Math.round(time * this.sound.rate));
      const columns = clamp(mixer.ruler.clientWidth, 200, 1600);
      const drawing = await get(`sounds/${this.id}/waves`, { start, stop, columns }).catch(() => null);
      if (drawing?.waves.length !== mixer.lanes.length) continue; // playing will tell what is wrong
      mixer.draw(drawing.waves);
      drawWaveform(mixer.outline, drawing.outline);
      this.#drawn = { view, columns };
      this.#stretch();
      this.#due ||= !drawing.complete;
      mixer.board.ariaBusy = this.#due;
    }
    this.#drawing = false;
  }

  close() {
    this.#closing.abort();
    this.mixer.close();
  }
}
