// Small helpers for the document. Text only ever goes in as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick) => element("button", { onclick }, text);

/** A handler that passes over the second click of a double click, which may land on another card. */
export const singly = (action) => (event) => event.detail > 1 || action();

/** Shows an element with this text, or hides it if there is none. */
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
  byId(id).hidden = !text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// By their places on the keyboard, for jumps that list their arcs.
export const DIAGONALS = { KeyQ: [-1, -1], KeyE: [1, -1], KeyZ: [-1, 1], KeyC: [1, 1] };
