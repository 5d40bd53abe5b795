// The cards below a take's mixer: its tracks and their roles, and what is written.

import { post } from "./server.js";
import { h } from "./shared/dom.js";
import { button, field, select, toast } from "./widgets.js";

const ROLES = [["close", "Close mic"], ["drum", "Drum"], ["overhead", "Overhead"], ["room", "Room mic"], ["direct", "Direct or overdub"]];
const METHODS = [["auto", "Work it out"], ["bleed", "A mic on each player"], ["room", "Mics that everyone shares"], ["fastica", "A mix made on a desk"]];
const FORMATS = [["float", "WAV, 32-bit float"], ["wav24", "WAV, 24-bit"], ["wav16", "WAV, 16-bit"], ["flac", "FLAC, 24-bit"], ["flac16", "FLAC, 16-bit"]];
const NAMES = [["numbered", "Numbered, as 01-Vocal"], ["original", "As the recordings, to relink"]];
const BLEED = [[false, "Discard it"], [true, "Write it too, in bleed/"]];
const MOST_SOURCES = 8;

/** The system does not say whether it had a program for the file. */
export const launch = (take, what) =>
  post(`takes/${take.id}/launch`, { what }).then(() => toast(`If the ${what} does not open, look for it in ${take.folder}`, "busy"));

export function tracksCard(take, choose) {
  const isSession = take.runnable && take.sound?.stems[0].track != null;
  const row = (track, index) => {
    const roles = [["auto", track.givenRole === "auto" && track.role ? `Found: ${track.role}` : "Work it out"], ...ROLES];
    const partners = [[index, "Work it out"], ...take.tracks.map(({ label }, i) => [i, label]).filter(([i]) => i !== index)];
    return h("tr", {},
      h("th", { scope: "row", title: track.files.join(", ") }, h("bdi", {}, track.name)),
      isSession && h("td", { "data-label": "Role" }, select(`Role of ${track.name}`, roles, track.givenRole, (role) => choose({ track: index, role }))),
      isSession && h("td", { "data-label": "Same instrument as" }, select(`Same instrument as ${track.name}`, partners, track.partner, (partner) => choose({ track: index, partner }))),
      h("td.muted", {}, track.fate));
  };
  const counts = Array.from({ length: Math.max(MOST_SOURCES, take.sources, take.tracks.length) + 1 }, (_, n) => [n, n ? String(n) : "Count them"]);
  const headings = ["Track", ...(isSession ? ["Role", "Same instrument as"] : []), "What is done"];
  return [
    h("h2", {}, "Tracks"),
    h("p.note", {}, take.reason, isSession && " Mics on one instrument keep each other’s sound."),
    take.runnable && h("div.fields", {},
      field("How it was recorded", select("How it was recorded", METHODS, take.method, (method) => choose({ method }))),
      !isSession && take.method !== "bleed" && Boolean(take.sound || take.error) && field("Sources", select("Sources", counts, take.sources, (sources) => choose({ sources })))),
    h("table.tracks", {}, h("thead", {}, h("tr", {}, headings.map((word) => h("th", { scope: "col" }, word)))), h("tbody", {}, take.tracks.map(row))),
    take.remarks.map((remark) => h("p.note", {}, remark)),
  ];
}

export function outputCard(take, choose, update) {
  const setting = (label, options, name) => field(label, select(label, options, take.output[name], (value) => choose({ [name]: value })));
  const file = (name) => h("a", { href: `api/takes/${take.id}/files/${encodeURIComponent(name.toWellFormed())}`, download: "" }, name);
  const again = () => post("run", { takes: [take.id] }).then(() => update());
  const copy = button("Copy", () => navigator.clipboard.writeText(take.command).then(() => (copy.textContent = "Copied")));
  return [
    h("h2", {}, "Stems"),
    h("p.note", {}, take.results.length ? "They are in " : "They will go in ", h("bdi", {}, take.folder)),
    take.runnable && h("div.fields", {}, setting("Format", FORMATS, "format"), setting("File names", NAMES, "names"), setting("What was removed", BLEED, "keep_bleed")),
    take.results.length > 0 && h("div.files", {}, take.results.filter((name) => name !== "report.html" && name !== take.project).map(file)),
    h("p.actions", {},
      take.results.includes("report.html") && button("Open the report", () => launch(take, "report")),
      take.runnable && ["done", "check"].includes(take.status) && button("Write again", again, "", { title: "If a file is missing, or was written by an earlier release" })),
    take.command && [h("h3", {}, "The same from a terminal"), h("div.command", {}, h("code", {}, take.command), copy)],
  ];
}
