// One take: hear it, set its tracks, and write its stems.

import { launch, outputCard, tracksCard } from "./details.js";
import { Listening } from "./listening.js";
import { pickRecordings } from "./picker.js";
import { failure, isDue, runControls, showProgress } from "./running.js";
import { follow, get, post } from "./server.js";
import { fill, h, icon } from "./shared/dom.js";
import { Treatment } from "./treatment.js";
import { ICONS, button, facts, isBusy, progressBar, render, statusBadge, toast } from "./widgets.js";

const backLink = () => h("a.back", { href: "#" }, icon(ICONS.back), "Takes");

function soundNote({ sound, runnable, error }) {
  if (!sound.comparable) return runnable ? "Reading the recording…" : "";
  if (sound.state === "behind") return error ? "This is the sound before your last change." : "Fitting again. You will hear the change in a moment.";
  return sound.state === "near" ? "Playing your change, and measuring it…" : "";
}

function heading(take, update, undo) {
  const isWritten = take.results.length > 0 && !isBusy(take);
  return [
    backLink(),
    h("div.heading", {},
      h("div", {}, h("div.titled", {}, h("h1", {}, take.name), statusBadge(take)), facts(take.facts)),
      h("div.actions", {},
        take.edited && button("Undo changes", undo),
        isWritten && button([icon(ICONS.folder), "Show folder"], () => launch(take, "folder")),
        isWritten && take.results.includes(take.project) && button("Open in Reaper", () => launch(take, "project"), isDue(take) ? "" : "primary"),
        runControls(take, update, "primary"))),
    take.notice && h("p.note", {}, take.notice),
    take.error && h("section.card.notice.poor", {}, h("h2", {}, "This take failed"), failure(take, update)),
    !take.runnable && !take.error && h("section.card.notice.busy.failure", {},
      h("p", {}, "These stems are from an earlier run. Open their recording to compare before and after, or to change them."),
      button("Open the recording", () => pickRecordings(update))),
  ];
}

const advice = (take) => take.advice.length > 0 && h("section.card.notice.fair", {}, h("h2", {}, "What to check"), h("ul", {}, take.advice.map((text) => h("li", {}, text))));

export function takePage(main, signal, id) {
  const [top, stage, notes, tracks, output] = [h("div"), h("div"), h("div"), h("section.card"), h("section.card")];
  const preparing = h("section.card.preparing", {}, h("h2", {}, "Finding what each track is"), h("p.muted", {}, "Nothing is written yet. You can listen in a moment."), progressBar("Fitting", 0));
  let listening;
  let treatments = [];
  let sending = Promise.resolve(); // edits go one at a time, so that they arrive in order
  signal.addEventListener("abort", () => listening?.close());

  function choose(edit) {
    const answer = sending.then(() => post(`takes/${id}/choices`, { edit }));
    sending = answer.catch(() => {});
    update(answer);
    return answer;
  }

  function showSound(take) {
    const { sound } = take;
    const shape = String(sound.stems.map((stem) => stem.track));
    if (!listening?.fits(sound) || shape !== listening.shape) {
      const earlier = listening?.mixer;
      const [time, playing] = [earlier?.time, earlier?.playing];
      listening?.close();
      listening = Object.assign(new Listening(id, sound), { shape });
      treatments = sound.stems.map(({ name, track }) =>
        track == null ? null : new Treatment(name, (edit) => choose({ track, ...edit }).catch((error) => toast(error.message))));
      treatments.forEach((treatment, i) => treatment && listening.mixer.lanes[i].element.append(treatment.element));
      if (treatments[0]) listening.mixer.ruler.closest(".lane").append(h("div.note.captions", {}, h("span", {}, "Bleed"), h("span", {}, "Strength")));
      listening.mixer.board.classList.toggle("treated", Boolean(treatments[0]));
      fill(stage, listening.mixer.element);
      if (earlier) listening.mixer.go(time, playing);
    }
    listening.follow(sound);
    treatments.forEach((treatment, i) => treatment?.show(take.tracks[sound.stems[i].track]));
    listening.mixer.element.dataset.state = sound.state;
    listening.mixer.note = soundNote(take);
    listening.mixer.show();
  }

  function show(take) {
    if (!top.isConnected) fill(main, top, stage, notes, tracks, output);
    document.title = `${take.name} · Separator`;
    render(top, { ...take, progress: null, working: null, sound: null, tracks: null, advice: null }, () => heading(take, update, () => choose(null)));
    showProgress(top, take);
    if (take.sound) showSound(take);
    else fill(stage, take.working !== null && preparing);
    if (take.working) preparing.querySelector("progress").value = take.working;
    render(notes, take.advice, () => advice(take));
    tracks.hidden = output.hidden = !take.tracks.length;
    render(tracks, [take.tracks, take.reason, take.method, take.sources, take.remarks, take.runnable, take.error], () => tracksCard(take, choose));
    render(output, [take.output, take.results, take.command, take.folder, take.status], () => outputCard(take, choose, update));
    return isBusy(take) || take.working !== null;
  }

  function gone() {
    listening?.close();
    listening = null;
    fill(main, backLink(), h("section.card.preparing", {}, h("h2", {}, "This take is not open"), h("p.muted", {}, "It was closed, moved or grouped in another way.")));
  }

  const update = follow(signal, () => sending.then(() => get(`takes/${id}`)), show, gone);
}
