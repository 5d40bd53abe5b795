// The controls that write a take's stems, or stop that.

import { post } from "./server.js";
import { h } from "./shared/dom.js";
import { button, dialog, isBusy, progressBar, sentence } from "./widgets.js";

export const isDue = (take) => take.runnable && ["new", "changed", "failed"].includes(take.status);

/** `update` is called once the server knows. */
export function runControls(take, update, kind = "") {
  if (isBusy(take)) return [progressBar(`Progress of ${take.name}`, 0), button("Stop", () => post("cancel", { take_id: take.id }).then(() => update()))];
  const label = take.status === "failed" ? "Try again" : "Write stems";
  return isDue(take) && button(label, () => post("run", { takes: [take.id] }).then(() => update()), kind);
}

/** Progress moves too often to draw the controls again. */
export function showProgress(element, take) {
  const bar = element.querySelector("progress");
  if (bar && (take.progress || take.status === "waiting")) bar.value = take.progress ?? 0;
}

/** Why a take failed. If the user's own changes to its stems are in the way, they can agree to lose them. */
export function failure(take, update) {
  if (!take.error) return null;
  const force = () => {
    const replace = () => post("run", { takes: [take.id], force: true }).then(() => (element.close(), update()));
    const warning = h("p", {}, "Any changes that you have made to this take’s stem files will be lost. The recordings are not touched.");
    const element = dialog("Replace the stems?", warning, h("footer", {}, button("Replace them", replace, "primary")));
  };
  const [cause, remedy] = take.error.split(/,? or use --force.*/);
  return h("div.failure", {}, h("p", {}, sentence(cause)), remedy !== undefined && button("Replace…", force));
}
