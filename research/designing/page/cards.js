// Small pictures of levels, for the gallery and the collection.

import { setup } from "./api.js";
import { element } from "./dom.js";
import { drawLevel } from "./drawing.js";
import { sizeOf } from "./sketch.js";

const PICTURE_PIXELS = 320;
const isWide = (width, height) => width > 3 * height;

// A collection may hold thousands, so a picture is drawn when it comes into view.
const undrawn = new WeakMap();
const viewer = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    viewer.unobserve(target);
    undrawn.get(target)();
  }
}, { rootMargin: "400px" });

export function card(level, label, onChoose, ...parts) {
  const [width, height] = sizeOf(level.map);
  const side = Math.ceil(((isWide(width, height) ? 4 : 1) * PICTURE_PIXELS) / Math.max(width, height));
  const canvas = element("canvas", { width, height });
  undrawn.set(canvas, () => drawLevel(canvas, side, level));
  viewer.observe(canvas);
  const picture = element("button", { className: "picture", title: label, ariaLabel: label, onclick: onChoose }, canvas);
  return element("div", { className: "card" }, picture, ...parts);
}

export function showCards(shelf, cards) {
  for (const canvas of shelf.querySelectorAll("canvas")) viewer.unobserve(canvas);
  shelf.classList.toggle("wide", isWide(setup.width, setup.height));
  shelf.replaceChildren(...cards);
}
