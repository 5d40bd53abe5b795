// A dialog for correcting which files make a take.

import { post } from "./server.js";
import { h } from "./shared/dom.js";
import { button, dialog, field, select } from "./widgets.js";

const GROUPINGS = [["auto", "Work it out from the files"], ["file", "Each file is a take"], ["folder", "Each folder is a take"]];

export function regroup({ sources, takes }, done) {
  const boxes = new Map();
  const finish = () => (element.close(), done());
  const rule = (source) =>
    field(source.name, select(`Takes in ${source.name}`, GROUPINGS, source.grouping, (grouping) => post(`sources/${source.id}`, { grouping }).then(finish)));
  const file = (take, name, number) => {
    const box = h("input", { type: "checkbox" });
    boxes.set(box, [take.id, number]);
    return h("label", {}, box, h("bdi", {}, name));
  };
  const ticked = () => [...boxes].filter(([box]) => box.checked).map(([, place]) => place);
  const confirm = button("Make these one take", () => post("regroup", { files: ticked() }).then(finish), "primary", { disabled: true });
  const lists = takes.filter((take) => take.files.length).map((take) => [h("h3", {}, take.name), take.files.map((name, n) => file(take, name, n))]);
  const element = dialog(
    "Which files make a take",
    h("div.fields", {}, sources.map(rule)),
    h("p.note", {}, "Or tick the files that were recorded together. Those that you leave of a take stay together."),
    h("div.names", { onchange: () => (confirm.disabled = !ticked().length) }, lists),
    h("footer", {}, confirm),
  );
}
