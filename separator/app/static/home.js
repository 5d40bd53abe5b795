// The list of takes, or the welcome while there are none.

import { regroup } from "./grouping.js";
import { pickOutput, pickRecordings } from "./picker.js";
import { failure, isDue, runControls, showProgress } from "./running.js";
import { follow, get, post, remove } from "./server.js";
import { counted, h, icon } from "./shared/dom.js";
import { ICONS, button, facts, iconButton, isBusy, render, statusBadge } from "./widgets.js";

const STEPS = [
  ["Open", "Point it at a card or a session. It finds the takes, and what each track is."],
  ["Listen", "Hear any moment before and after, and set each track by ear."],
  ["Mix", "Get stems that line up to the sample, with a Reaper project."],
];

function outputLine({ out }, update) {
  const change = h("button.link", { title: out.path, onclick: () => pickOutput(update) }, out.name);
  return h("p.note.out", {}, "Stems go to ", change);
}

function welcome(library, update) {
  return [
    h("section.welcome", {},
      icon(ICONS.drop),
      h("h1", {}, "Turn a recording into clean stems"),
      h("p.muted", {}, "Drop a folder or the tracks of a take here, or choose them."),
      button([icon(ICONS.folder), "Choose a folder"], () => pickRecordings(update), "primary.large"),
      h("p.note", {}, `Nothing leaves this machine, and your recordings are never changed. Dropped files are copied, up to ${library.dropLimit} at a time; a folder that you choose is read where it is.`),
      outputLine(library, update)),
    h("ol.steps", {}, STEPS.map(([title, text]) => h("li", {}, h("h2", {}, title), h("p.muted", {}, text)))),
  ];
}

function heading(library, update) {
  const { takes, sources } = library;
  const due = takes.filter((take) => isDue(take) && take.status !== "failed");
  const chip = (source) =>
    h("li", { title: source.path }, icon(ICONS.folder), h("bdi", {}, source.name), iconButton("close", `Close ${source.name}`, () => remove(`sources/${source.id}`).then(() => update())));
  const writeAll = () => post("run", { takes: due.map((take) => take.id) }).then(() => update());
  return [
    h("div.heading", {},
      h("h1", {}, counted(takes.length, "take")),
      h("div.actions", {},
        button([icon(ICONS.plus), "Open more"], () => pickRecordings(update)),
        sources.length > 0 && button("Group files", () => regroup(library, update)),
        takes.some(isBusy) && button("Stop all", () => post("cancel").then(() => update())),
        due.length > 0 && button("Write all stems", writeAll, "primary"))),
    h("div.sources", {}, h("ul", { "aria-label": "What is open" }, sources.map(chip)), outputLine(library, update)),
  ];
}

function card(take, update) {
  const address = `#take/${take.id}`;
  const track = ({ name, label, role, givenRole, verdict, fate }) =>
    h(`li.${verdict}`, { title: `${name}. ${fate}` }, h("bdi", {}, label), role && h("span", {}, givenRole === "auto" ? role : givenRole));
  return [
    h("div.heading", {},
      h("div", {}, h("div.titled", {}, h("h2", {}, take.playable ? h("a", { href: address }, take.name) : take.name), statusBadge(take)), facts(take.facts)),
      h("div.actions", {}, runControls(take, update), take.playable && h("a.button", { href: address, "aria-label": `${take.error ? "Details of" : "Listen to"} ${take.name}` }, take.error ? "Details" : [icon(ICONS.sound), "Listen"]))),
    failure(take, update),
    take.tracks.length > 0 && h("ul.chips", { "aria-label": "Tracks" }, take.tracks.map(track)),
    take.notice ? h("p.note", {}, take.notice) : !take.examined && !isBusy(take) && h("p.note.pending", {}, "Finding what each track is"),
  ];
}

export function homePage(main, signal) {
  const top = h("div");
  const list = h("ul.takes");
  const cards = new Map();
  main.append(top, list);
  const update = follow(signal, () => post("survey").then(() => get("takes")), (library) => {
    const { takes } = library;
    const outline = [library.out, library.sources, takes.map((take) => [take.id, take.status, take.files])];
    render(top, outline, () => (takes.length ? heading : welcome)(library, update));
    render(list, takes.map((take) => take.id), () => takes.map(({ id }) => cards.set(id, cards.get(id) ?? h("li.card")).get(id)));
    for (const take of takes) {
      render(cards.get(take.id), { ...take, progress: null }, () => card(take, update));
      showProgress(cards.get(take.id), take);
    }
    return takes.some((take) => isBusy(take) || !take.examined);
  });
}
