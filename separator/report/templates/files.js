// Plays the stem files themselves, with the methods of a Player. A page on disk may play them but not read
// them, so each runs on a clock of its own. They are kept silent until they have been steered into step.

import { clamp } from "./shared/dom.js";

const IN_STEP = 0.002; // seconds between the files
const ADRIFT = 0.25; // so far apart that they are started afresh
const RUN_UP = 0.6; // they start this much early, to be in step by the time that was asked for
const LONGEST_WAIT = 3; // after this long they are heard anyway: some browsers tell the time too coarsely
const UNHEARD = 1e-7; // Chromium moves a file that is truly silent to another clock, which puts it out of step
const REFUSED = "The browser did not let the stem files play. Allow sound for this page, or choose a numbered passage.";

export class FilePlayback {
  comparable = false;
  waiting = true;
  #files = [];
  #gains = new Map();

  /** `fileGain` is the gain with which the stems were written. A file cannot be played louder than it is. */
  constructor(stems, fileGain) {
    this.stems = stems;
    this.mostGain = fileGain;
  }

  get time() {
    return Math.max(this.from, this.#files[0].currentTime);
  }

  async play(time) {
    const run = (this.run = {});
    this.from = time;
    if (!this.#files.length || this.#files.some((file) => file.error)) {
      this.#files = this.stems.map((stem) => Object.assign(new Audio(stem.link), { preservesPitch: false }));
    }
    let begun = await this.#begin(run, Math.max(0, time - RUN_UP));
    let steady = 0;
    while (this.run === run && !this.#files.some((file) => file.ended)) {
      if (this.#files.some((file) => file.paused)) throw new Error(REFUSED);
      const spread = this.#steer();
      steady = spread < IN_STEP ? steady + 1 : 0;
      const ready = steady > 2 && this.#files[0].currentTime >= this.from;
      if (spread > ADRIFT) begun = await this.#begin(run, this.#files[0].currentTime);
      else if (this.waiting && (ready || performance.now() - begun > 1000 * LONGEST_WAIT)) this.#silence(false);
      await new Promise((resolve) => setTimeout(resolve, this.waiting ? 25 : 100));
    }
  }

  /** Safari lets a file play only if play() is called in the click itself, so nothing is awaited before that. */
  async #begin(run, time) {
    this.#silence(true);
    await Promise.all(this.#files.map((file, i) => {
      file.currentTime = time;
      return file.play().catch((error) => {
        if (this.run !== run) return; // pausing breaks the promise too
        const missing = `${this.stems[i].file} is missing, or this browser cannot play it.`;
        throw new Error(error.name === "NotAllowedError" ? REFUSED : missing);
      });
    }));
    return performance.now();
  }

  /** Bend each file's speed towards the middle one's time, gently once they can be heard. Returns their spread. */
  #steer() {
    const times = this.#files.map((file) => file.currentTime);
    const middle = times.toSorted((a, b) => a - b)[times.length >> 1];
    const most = this.waiting ? 0.2 : 0.005;
    this.#files.forEach((file, i) => {
      const lead = times[i] - middle;
      file.playbackRate = Math.abs(lead) < IN_STEP / 4 ? 1 : 1 - clamp(5 * lead, -most, most);
    });
    return Math.max(...times) - Math.min(...times);
  }

  #silence(waiting) {
    this.waiting = waiting;
    this.mix(this.#gains);
  }

  mix(gains) {
    this.#gains = gains;
    this.#files.forEach((file, i) => {
      const gain = this.waiting ? 0 : (gains.get(this.stems[i].after) ?? 0);
      file.volume = clamp(gain / this.mostGain, UNHEARD, 1);
      file.muted = !gain && file.volume === 1; // iOS has no volume for a file
    });
  }

  stop() {
    this.run = null;
    for (const file of this.#files) file.pause();
  }
}
