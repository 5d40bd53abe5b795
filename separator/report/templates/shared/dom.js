// Small helpers for building pages. Text always goes in as text, never as markup.

const SVG_TAGS = new Set(["svg", "path"]);

/** An element. `tag` may carry classes, as in "div.card.wide"; attributes named on... are listeners. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") element.style.cssText = value;
    else if (key.startsWith("aria-")) element.setAttribute(key, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/** Replace an element's children. Lists are flattened, and what is false, empty or missing is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null && child !== ""));
  return element;
}

/** Writes only what differs, so that a screen reader does not repeat it and a selection survives. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const icon = (path) => h("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: path }));
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Seconds as m:ss, or h:mm:ss from an hour on. */
export function clock(seconds, decimals = 0) {
  const text = new Date(Math.round(1000 * seconds)).toISOString().slice(11, decimals ? 20 + decimals : 19);
  return text.replace(/^00:0?|^0/, "");
}
