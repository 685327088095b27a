// Builds elements. Strings become text nodes, so nothing that a user names is ever markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (path) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: path }));

/** Spells out control characters, which could otherwise reorder a name or the text around it. */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const fileName = (file) => html("bdi", { class: "name" }, printable(file.name));

export function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

/** Both ends are rounded alike, so that neighbours never seem to overlap. */
export const span = ({ start, end }) => `${clock(Math.round(start))}–${clock(Math.round(end))}`;

export const signed = (score) => (score === null ? "" : `${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(1)}`);
