// A report's mixer, and the choice among its views: the passages that it carries, and the whole take.

import { FilePlayback } from "./files.js";
import { passageReader } from "./passages.js";
import { clock, fill, h } from "./shared/dom.js";
import { drawRuler, drawWaveform, percent, timeAt } from "./shared/lanes.js";
import { Mixer } from "./shared/mixer.js";
import { Player } from "./shared/player.js";

const take = JSON.parse(document.getElementById("take").textContent);
const player = new Player(take.rate, take.samples, passageReader(take.views, take.rate));
const files = new FilePlayback(take.stems, take.fileGain);
const mixer = new Mixer(take, player);
const spectrograms = document.getElementById("spectrograms");
const whole = take.views.at(-1);
const leftAt = new Map(); // the time at which each view was left

/** Keep the time if the view holds it, and otherwise go back to where that view was left. */
function choose(view, time = mixer.time) {
  leftAt.set(mixer.view, mixer.time);
  mixer.loop = view.script ? view : null;
  mixer.level = view.gain;
  mixer.note = view.script ? "" : "To hear before and after, choose a numbered passage.";
  const inside = time >= view.start && time < view.stop;
  mixer.go(inside ? time : (leftAt.get(view) ?? view.start), mixer.playing, view.script ? player : files);
  take.views.forEach((other, i) => {
    tabs[i].setAttribute("aria-pressed", other === view);
    marks[i]?.classList.toggle("chosen", other === view);
    spectrograms.querySelector(`[data-view="${i}"]`).hidden = other !== view;
  });
  mixer.look(view);
  mixer.draw(view.waves);
  for (const ruler of spectrograms.querySelectorAll("[data-view]:not([hidden]) .ruler")) drawRuler(ruler, view);
}

const tabs = take.views.map((view, i) => {
  const label = view.script ? `Passage ${i + 1}, from ${clock(view.start)}` : "Whole take";
  return h("button", { "aria-label": label, onclick: () => choose(view) }, view.script ? String(i + 1) : label);
});
const marks = take.views.filter((view) => view.script).map((view, i) => {
  const style = `left: ${percent(view.start, whole)}; width: ${percent(view.stop - view.start, whole)}`;
  return h("span", { style, onclick: (event) => (event.stopPropagation(), choose(view)) }, String(i + 1));
});

fill(mixer.tools, h("div.switch.tabs", { role: "group", "aria-label": "What to show and play" }, tabs));
mixer.timeline.append(...marks);
mixer.timeline.title = "The whole take. Click a numbered passage to compare before and after.";
mixer.timeline.onclick = (event) => choose(whole, timeAt(event, mixer.timeline, whole));
mixer.timeline.parentElement.hidden = take.views.length === 1;
drawWaveform(mixer.outline, take.outline);
for (const picture of spectrograms.querySelectorAll(".spectrogram")) mixer.seekBy(picture);
spectrograms.replaceWith(mixer.element);
mixer.element.append(spectrograms);
mixer.obeyKeys();
choose(take.views[0]);
