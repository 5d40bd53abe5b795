// Plays any number of clips on one sample clock. They arrive a piece at a time, so a take may have any length.
// Solo, mute and the choice of before or after only move gains.

const FADE = 0.008; // seconds: too short to hear, but no click
const LEAD = 0.06; // from scheduling a piece to its first sample
const AHEAD = 3; // seconds that are kept scheduled
const PIECE = 1;
const PATIENCE = 15; // a browser that refuses to start never says so

/** One unbroken run of pieces, with its own faders. Times are in samples. */
class Voice {
  constructor(context, next, loop) {
    Object.assign(this, { context, next, loop, until: 0, pieces: [], faders: new Map() });
    this.master = new GainNode(context, { gain: 0 });
    this.master.connect(context.destination);
  }

  fadeTo(gain, seconds) {
    this.master.gain.setValueAtTime(1 - gain, seconds);
    this.master.gain.linearRampToValueAtTime(gain, seconds + FADE);
  }

  mix(gains) {
    for (const [name, { gain }] of this.faders) gain.setTargetAtTime(gains.get(name) ?? 0, this.context.currentTime, FADE / 2);
  }

  /** Add the next piece, less its first `skip` samples. */
  schedule(clips, length, skip, gains) {
    const { context } = this;
    const piece = { at: this.until + skip, start: this.next + skip, length: length - skip };
    for (const [name, channels] of clips) {
      if (!this.faders.has(name)) {
        this.faders.set(name, new GainNode(context, { gain: gains.get(name) ?? 0 }));
        this.faders.get(name).connect(this.master);
      }
      const buffer = context.createBuffer(channels.length, piece.length, context.sampleRate);
      channels.forEach((samples, channel) => buffer.copyToChannel(samples.subarray(skip), channel));
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(this.faders.get(name));
      source.onended = () => source.disconnect();
      source.start(piece.at / context.sampleRate);
    }
    const now = context.currentTime * context.sampleRate;
    this.pieces = [...this.pieces.filter(({ at, length }) => at + length > now), piece];
  }

  /** The sample of the take that sounds at this moment of the context. */
  positionAt(moment) {
    const piece = this.pieces.find(({ at, length }) => at + length > moment);
    return piece ? piece.start + Math.max(0, moment - piece.at) : this.next;
  }

  end(seconds) {
    if (this.pieces.length) this.fadeTo(0, seconds);
    setTimeout(() => this.master.disconnect(), 1000 * (seconds - this.context.currentTime + AHEAD));
  }
}

export class Player {
  comparable = true;
  mostGain = Infinity;
  #context;
  #voice;
  #replaced; // plays on until the voice that replaces it has caught up
  #gains = new Map();
  #reading = false;

  /** `read(start, stop)` gives a promise of a Map from each clip's name to its channels, as Float32Arrays. */
  constructor(rate, samples, read) {
    Object.assign(this, { rate, samples, read });
  }

  get #now() {
    return Math.round(this.#context.currentTime * this.rate);
  }

  /** In seconds of the take. */
  get time() {
    return (this.#replaced ?? this.#voice).positionAt(this.#now) / this.rate;
  }

  get waiting() {
    return (this.#replaced ?? this.#voice).until <= this.#now;
  }

  /** Whether it has little in hand, so that other work should stand back. */
  get hungry() {
    return this.#reading && this.#voice.until - this.#now < PIECE * this.rate;
  }

  /** Play from a time, to the end or round a loop. The promise is kept when that is over, or broken with the cause. */
  async play(time, loop) {
    this.stop();
    this.#context ??= new AudioContext({ sampleRate: this.rate });
    const toSample = (seconds) => Math.min(Math.round(seconds * this.rate), this.samples);
    const span = loop && { start: toSample(loop.start), stop: toSample(loop.stop) };
    const run = (this.run = {});
    this.#voice = new Voice(this.#context, toSample(time), span);
    const refusal = new Error("The browser did not start the sound. Allow sound for this page, and check the speakers.");
    await Promise.race([this.#context.resume(), new Promise((_, reject) => setTimeout(reject, 1000 * PATIENCE, refusal))]);
    while (this.run === run) {
      const voice = this.#voice;
      const end = span?.stop ?? this.samples;
      if (span && voice.next >= end) voice.next = span.start;
      if (voice.next < end && voice.until - this.#now < AHEAD * this.rate) await this.#extend(voice, end);
      else if (voice.until <= this.#now) return;
      else await new Promise((resolve) => setTimeout(resolve, 30));
    }
  }

  async #extend(voice, end) {
    const size = PIECE * this.rate;
    const stop = Math.min(Math.round(voice.next / size + 1) * size, end); // on a grid, so that a loop asks again for the same
    this.#reading = true;
    const clips = await this.read(voice.next, stop).finally(() => (this.#reading = false));
    if (voice !== this.#voice) return;
    const length = stop - voice.next;
    const soonest = this.#now + Math.round(LEAD * this.rate);
    const catchesUp = this.#replaced?.until > soonest;
    const skip = catchesUp ? Math.max(0, soonest - voice.until) : 0;
    if (!catchesUp) voice.until = Math.max(voice.until, soonest);
    if (skip < length) {
      if (!voice.pieces.length) {
        const seconds = (voice.until + skip) / this.rate;
        voice.fadeTo(1, this.#replaced ? seconds : seconds - FADE);
        this.#replaced?.end(seconds);
        this.#replaced = null;
      }
      voice.schedule(clips, length, skip, this.#gains);
    }
    voice.until += length;
    voice.next = stop;
  }

  /** Read again what is scheduled, because the sound has changed. Playing goes on without a gap. */
  refresh() {
    if (!this.run) return;
    if (this.#replaced) this.#voice.end(this.#context.currentTime);
    else this.#replaced = this.#voice;
    const at = this.#now + Math.round(2 * LEAD * this.rate);
    this.#voice = new Voice(this.#context, this.#replaced.positionAt(at), this.#replaced.loop);
    this.#voice.until = at;
  }

  /** `gains` maps the name of each clip that is to be heard to its gain. */
  mix(gains) {
    this.#gains = gains;
    for (const voice of [this.#voice, this.#replaced]) voice?.mix(gains);
  }

  stop() {
    for (const voice of [this.#voice, this.#replaced]) voice?.end(this.#context.currentTime);
    this.run = this.#voice = this.#replaced = null;
  }

  close() {
    this.stop();
    this.#context?.close();
    this.#context = null;
  }
}
