// The controls. Each changes `state` and calls show(), which makes the page and the sound follow it.

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const lanes = all(".stem");
const whole = take.views.at(-1);

const state = {
  view: take.views[0],
  time: take.views[0].start,
  side: "after",
  playing: false,
  mute: lanes.map(() => false),
  solo: lanes.map(() => false),
  error: "",
};
let loading = null; // a promise of the view's playback
let sounding = null; // that playback, while it plays
let latestPlay = null;

function clock(seconds) {
  const text = new Date(1000 * seconds).toISOString().slice(11, 19);
  return text.replace(/^00:0?|^0/, "");
}

function showTime() {
  const { view } = state;
  if (sounding) state.time = sounding.time;
  const time = clock(state.time);
  if (one("#time").textContent !== time) one("#time").textContent = time;
  const left = `${(100 * (state.time - view.start)) / (view.stop - view.start)}%`;
  for (const playhead of all(".seek .playhead")) playhead.style.left = left;
  one("#timeline .playhead")?.style.setProperty("left", `${(100 * state.time) / whole.stop}%`);
}

function show() {
  const index = take.views.indexOf(state.view);
  const comparable = Boolean(state.view.script);
  const side = comparable ? state.side : "after";
  const audible = state.solo.includes(true) ? state.solo : state.mute.map((muted) => !muted);
  sounding?.mix(audible, 10 ** (one("#volume").value / 20), side);

  one("#player").dataset.side = side;
  one("#play").setAttribute("aria-label", state.playing ? "Pause" : "Play");
  one("#before").disabled = !comparable;
  one("#message").textContent = state.error || (comparable ? "" : "To hear before and after, choose a numbered passage.");
  one("#message").className = state.error ? "poor" : "";
  for (const name of ["before", "after"]) one(`#${name}`).setAttribute("aria-pressed", side === name);
  for (const part of all("[data-view]")) part.hidden = Number(part.dataset.view) !== index;
  for (const tab of all("button[data-choose]")) tab.setAttribute("aria-pressed", Number(tab.dataset.choose) === index);
  for (const mark of all("span[data-choose]")) mark.classList.toggle("chosen", Number(mark.dataset.choose) === index);
  lanes.forEach((lane, i) => {
    lane.classList.toggle("silent", !audible[i]);
    for (const name of ["mute", "solo"]) one(`.${name}`, lane).setAttribute("aria-pressed", state[name][i]);
  });
  showTime();
}

async function load(view) {
  const playback = view.script ? new PassagePlayback(view) : new FilePlayback(view, () => go(view, 0, false));
  await playback.load();
  return playback;
}

/** Move to a time in a view, and play from there or wait there. */
async function go(view, time, playing = state.playing) {
  const thisPlay = (latestPlay = {});
  sounding?.stop();
  sounding = null;
  if (view !== state.view) loading = null;
  Object.assign(state, { view, playing, time: Math.max(view.start, Math.min(time, view.stop - 0.05)), error: "" });
  show();
  if (!playing) return;
  try {
    const playback = await (loading ??= load(view));
    if (thisPlay !== latestPlay) return;
    sounding = playback;
    sounding.start(state.time);
    (function follow() {
      if (thisPlay !== latestPlay) return;
      showTime();
      requestAnimationFrame(follow);
    })();
  } catch (error) {
    if (thisPlay !== latestPlay) return;
    loading = null;
    Object.assign(state, { playing: false, error: error.message });
  }
  show();
}

const now = () => sounding?.time ?? state.time;
const playOrPause = () => go(state.view, now(), !state.playing);

function hear(side) {
  state.side = side;
  show();
}

function toggle(name, index) {
  state[name][index] = !state[name][index];
  show();
}

function timeAt(event, view) {
  const { left, width } = event.currentTarget.getBoundingClientRect();
  return view.start + ((event.clientX - left) / width) * (view.stop - view.start);
}

one("#volume").oninput = show;
one("#play").onclick = playOrPause;
for (const side of ["before", "after"]) one(`#${side}`).onclick = () => hear(side);
lanes.forEach((lane, i) => {
  for (const name of ["mute", "solo"]) one(`.${name}`, lane).onclick = () => toggle(name, i);
});
for (const picture of all(".seek")) picture.onclick = (event) => go(state.view, timeAt(event, state.view));
one("#timeline")?.addEventListener("click", (event) => go(whole, timeAt(event, whole)));
for (const choice of all("[data-choose]")) {
  choice.onclick = (event) => {
    event.stopPropagation();
    go(take.views[choice.dataset.choose], 0);
  };
}

// A button pressed with the mouse gives up the focus, so that space still means play.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key.startsWith("arrow") && event.target.matches("input, .scroll")) return;
  if (key === " " && !event.target.closest("button")) playOrPause();
  else if (key === "b") hear(state.side === "after" ? "before" : "after");
  else if (key === "arrowleft" || key === "arrowright") go(state.view, now() + (key === "arrowleft" ? -2 : 2));
  else if (lanes[key - 1]) toggle("solo", key - 1);
  else return;
  event.preventDefault();
});
show();
