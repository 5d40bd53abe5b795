// Two ways to play a view. Each has load(), start(time), stop(), mix(audible, volume, side) and
// `time`, in seconds from the start of the take.

const FADE = 0.004; // seconds: too short to hear, but no click

let context;
const awaited = new Map();

/** Called by a passage's script, with its clips. */
function receivePassage(script, clips) {
  awaited.get(script)(clips);
}

/** Plays a passage's clips, before and after, all at once on one sample clock. Switching only moves gains. */
class PassagePlayback {
  constructor(view) {
    this.view = view;
    this.sources = [];
    this.clips = new Map();
  }

  async load() {
    context ??= new AudioContext();
    context.resume();
    const script = document.createElement("script");
    const clips = await new Promise((resolve, reject) => {
      awaited.set(this.view.script, resolve);
      script.onerror = () => reject(new Error(`${this.view.script} is missing. Keep that folder beside this page.`));
      script.src = this.view.script;
      document.head.append(script);
    }).finally(() => script.remove());
    await Promise.all(Object.entries(clips).map(async ([name, { flac, gain }]) => {
      const text = atob(flac);
      const bytes = new Uint8Array(text.length);
      for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
      const buffer = await context.decodeAudioData(bytes.buffer);
      const fader = new GainNode(context, { gain: 0 });
      fader.connect(context.destination);
      this.clips.set(name, { buffer, fader, level: gain * this.view.gain });
    }));
  }

  start(time) {
    const offset = time - this.view.start;
    this.began = { at: context.currentTime + 0.05, offset };
    this.sources = [...this.clips.values()].map(({ buffer, fader }) => {
      const source = new AudioBufferSourceNode(context, { buffer, loop: true });
      source.connect(fader);
      source.start(this.began.at, offset);
      return source;
    });
  }

  stop() {
    for (const source of this.sources.splice(0)) source.stop();
  }

  mix(audible, volume, side) {
    const heard = new Set(take.stems.filter((_, i) => audible[i]).map((stem) => stem[side]));
    const now = context.currentTime;
    for (const [name, { fader, level }] of this.clips) {
      fader.gain.setTargetAtTime(heard.has(name) ? level * volume : 0, now, FADE);
    }
  }

  get time() {
    const played = this.began.offset + Math.max(0, context.currentTime - this.began.at);
    return this.view.start + (played % (this.view.stop - this.view.start));
  }
}

/** Streams the stem files. The browser gives each a clock of its own, so they are steered to the first. */
class FilePlayback {
  constructor(view, onEnded) {
    this.players = take.stems.map((stem) => new Audio(stem.link));
    this.level = view.gain / take.fileGain;
    for (const player of this.players) player.preservesPitch = false;
    this.players[0].onended = onEnded;
  }

  load() {
    return Promise.all(this.players.map((player, i) => new Promise((resolve, reject) => {
      player.oncanplay = resolve;
      player.onerror = () => reject(new Error(`${take.stems[i].file} is missing, or this browser cannot play it.`));
    })));
  }

  async start(time) {
    const run = (this.run = {});
    await Promise.all(this.players.map((player) => new Promise((resolve) => {
      player.onseeked = resolve;
      player.currentTime = time;
    })));
    if (this.run !== run) return;
    for (const player of this.players) player.play().catch(() => {}); // rejected if paused at once
    this.steering = setInterval(() => this.steer(), 200);
  }

  steer() {
    const [leader, ...others] = this.players;
    const leads = others.map((player) => player.currentTime - leader.currentTime);
    if (leads.some((lead) => Math.abs(lead) > 0.1)) {
      this.stop();
      this.start(leader.currentTime);
      return;
    }
    others.forEach((player, i) => {
      player.playbackRate = Math.abs(leads[i]) < 0.002 ? 1 : 1 - 0.005 * Math.sign(leads[i]);
    });
  }

  stop() {
    this.run = null;
    clearInterval(this.steering);
    for (const player of this.players) player.pause();
  }

  mix(audible, volume) {
    this.players.forEach((player, i) => {
      player.muted = !audible[i];
      player.volume = Math.min(1, this.level * volume);
    });
  }

  get time() {
    return this.players[0].currentTime;
  }
}
