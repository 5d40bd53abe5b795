// The passages that a report carries, before and after. A page on disk may not read files, but it may run scripts.

import { fromBase64 } from "./shared/lanes.js";

const awaited = new Map();
window.receivePassage = (script, clips) => awaited.get(script)(clips);

async function loadPassage(path, rate) {
  const script = document.createElement("script");
  const clips = await new Promise((resolve, reject) => {
    awaited.set(path, resolve);
    script.onerror = () => reject(new Error(`${path} is missing. Keep that folder beside this page.`));
    script.src = path;
    document.head.append(script);
  }).finally(() => script.remove());
  const decoder = new OfflineAudioContext(1, 1, rate);
  return Promise.all(Object.entries(clips).map(async ([name, { flac, gain }]) => {
    const buffer = await decoder.decodeAudioData(fromBase64(flac).buffer);
    const channel = (_, i) => buffer.getChannelData(i).map((sample) => sample * gain);
    return [name, Array.from({ length: buffer.numberOfChannels }, channel)];
  }));
}

/** What a Player reads, from the view that holds those samples. Only one passage is kept in memory. */
export function passageReader(views, rate) {
  let held = {};
  return async (start, stop) => {
    const view = views.findLast((view) => view.script && Math.round(view.start * rate) <= start);
    if (held.view !== view) held = { view, clips: await loadPassage(view.script, rate) };
    const first = Math.round(view.start * rate);
    return new Map(held.clips.map(([name, channels]) => [name, channels.map((x) => x.subarray(start - first, stop - first))]));
  };
}
