// The controls that several pages use.

import { fill, h, icon } from "./shared/dom.js";

export const ICONS = {
  folder: "M2.5 5.5V15.5H17.5V7H9.5L8 4.5H2.5Z",
  sound: "M7 7V13M10 4V16M13 6.5V13.5M4 9V11M16 9V11",
  close: "M5.5 5.5L14.5 14.5M14.5 5.5L5.5 14.5",
  plus: "M10 4.5V15.5M4.5 10H15.5",
  minus: "M4.5 10H15.5",
  back: "M12 4.5L6.5 10L12 15.5",
  drop: "M10 3V12.5M6 9L10 13L14 9M3.5 13.5V16.5H16.5V13.5",
};
const STATUSES = {
  new: ["Not written", ""],
  changed: ["Changes not written", "busy"],
  waiting: ["Waiting", "busy"],
  running: ["Writing", "busy"],
  done: ["Done", "good"],
  check: ["Done, to check", "fair"],
  failed: ["Failed", "poor"],
};

export const isBusy = ({ status }) => status === "running" || status === "waiting";
export const statusBadge = ({ status }) => h(`span.badge.status.${STATUSES[status][1]}`, {}, STATUSES[status][0]);
export const facts = (list) => h("ul.facts", {}, list.map((fact) => h("li", {}, fact)));
export const progressBar = (label, value) => h("progress", { "aria-label": label, max: 1, value: value || null });
export const field = (label, control) => h("label.field", {}, h("span.note", {}, label), control);

/** Messages from the server often start in lower case, to follow a file's name. */
export const sentence = (text) => text.replace(/^(a|the|this|there|nothing|choose|no|two|open|cannot|stems|strength) /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/(?<![.?])$/, ".");

export function toast(text, tone = "poor") {
  const note = h(`p.card.notice.${tone}`, {}, h("span", {}, sentence(text)), iconButton("close", "Dismiss", () => note.remove()));
  fill(document.getElementById("toasts"), note);
  if (tone !== "poor") setTimeout(() => note.remove(), 8000);
}

/** A button whose action may take a while, or fail. `kind` holds further classes. */
export function button(label, action, kind = "", attributes = {}) {
  async function onclick() {
    if (element.classList.contains("working")) return;
    element.classList.add("working");
    try {
      await action();
    } catch (error) {
      toast(error.message);
    }
    element.classList.remove("working");
  }
  const element = h(`button.button.${kind}`, { type: "button", onclick, ...attributes }, label);
  return element;
}

export const iconButton = (name, label, action) => button(icon(ICONS[name]), action, "square", { "aria-label": label, title: label });

/** `options` is a list of values with their words. */
export function select(label, options, value, change) {
  const onchange = async () => {
    try {
      await change(options[element.selectedIndex][0]);
    } catch (error) {
      element.selectedIndex = options.findIndex(([other]) => other === value);
      toast(error.message);
    }
  };
  const element = h("select", { "aria-label": label, onchange }, options.map(([other, words]) => h("option", { selected: other === value }, words)));
  return element;
}

const drawn = new WeakMap();

/** Fill an element anew if `state` differs from the last time, and give the focus back to the control that had it. */
export function render(element, state, build) {
  const key = JSON.stringify(state);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  const controls = () => [...element.querySelectorAll("a, button, input, select")];
  const focused = controls().indexOf(document.activeElement);
  fill(element, build());
  controls()[focused]?.focus({ preventScroll: true });
}

/** A modal dialog, which is removed when it closes. */
export function dialog(title, ...content) {
  const head = h("header", {}, h("h2", {}, title), iconButton("close", "Close", () => element.close()));
  const element = h("dialog.card", { "aria-label": title, onclose: () => element.remove() }, head, content);
  document.body.append(element);
  element.showModal();
  return element;
}
