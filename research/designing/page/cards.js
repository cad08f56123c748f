// Small pictures of levels, for the gallery and the shelves.

import { queue } from "./api.js";
import { artOf, tilesOf } from "./art.js";
import { element } from "./dom.js";
import { drawLevel } from "./drawing.js";
import { sizeOf } from "./level.js";

const PICTURE_PIXELS = 320;
// A level that is more than so many times as wide as high gets a card of several columns, or of a whole row.
const [WIDE, LONG] = [3, 8];

// A shelf may hold thousands, so a card is filled in when it comes into view, and one at a time.
const inTurn = queue();
const unfilled = new WeakMap();
const viewer = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    viewer.unobserve(target);
    // If the server is gone, all cards are made anew once it is back.
    inTurn(() => target.isConnected && unfilled.get(target)()).catch(() => {});
  }
}, { rootMargin: "400px" });

/** `onSeen` is called once the picture is drawn. */
export function card(sketch, label, onChoose, parts, onSeen = () => {}) {
  const [width, height] = sizeOf(sketch.map);
  const [shape, columns] = width > LONG * height ? ["long", 6] : width > WIDE * height ? ["wide", 3] : ["", 1];
  const side = Math.ceil((columns * PICTURE_PIXELS) / Math.max(width, height));
  const canvas = element("canvas", { width, height });
  unfilled.set(canvas, async () => {
    const art = await artOf(sketch, side).catch(async () => ({ tiles: await tilesOf(null) }));
    drawLevel(canvas, side, art, sketch);
    await onSeen();
  });
  viewer.observe(canvas);
  const picture = element("button", { className: "picture", title: label, ariaLabel: label, onclick: onChoose }, canvas);
  return element("div", { className: `card ${shape}` }, picture, ...parts);
}

/** Cards that the shelf has already stay where they are, so that a click on one is not lost. */
export function showCards(shelf, cards) {
  const wanted = new Set(cards);
  for (const old of [...shelf.children].filter((each) => !wanted.has(each))) {
    viewer.unobserve(old.querySelector("canvas"));
    old.remove();
  }
  cards.forEach((each, index) => {
    if (shelf.children[index] !== each) shelf.insertBefore(each, shelf.children[index] ?? null);
  });
}
