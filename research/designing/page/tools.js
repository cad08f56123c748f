// The toolbox. A tool's `begin(x, y)` starts a stroke, which has `reach(x, y)`.

import { ask, setup } from "./api.js";
import { byId, element, isTyping } from "./dom.js";
import { drawPin, drawTile } from "./drawing.js";
import { reporting } from "./notice.js";
import { BLANK, OUTSIDE, PINNED, UNPINNED, blankLevel, cellsWith, grid, sizeOf, sketch, unpinned } from "./sketch.js";

const ICON_PIXELS = 64;
const KEYBOARD = "Keyboard: arrows move, Space applies, Shift+arrows drag.";

function put(level, x, y, tile, pin) {
  level.map[y][x] = tile;
  level.pinned[y][x] = pin;
}

function brush(tile) {
  const paint = (level, x, y) => {
    if (setup.uniqueTiles.includes(tile)) {
      for (const [oldX, oldY] of cellsWith(level.map, tile)) put(level, oldX, oldY, setup.floor, UNPINNED);
    }
    put(level, x, y, tile, tile !== BLANK && byId("pin-painted").checked ? PINNED : UNPINNED);
  };
  return () => ({ reach: (x, y) => sketch.touch((level) => paint(level, x, y)) });
}

/** The first cell decides whether the stroke pins or unpins. */
function pinStroke(firstX, firstY) {
  const pin = sketch.level.pinned[firstY][firstX] === UNPINNED ? PINNED : UNPINNED;
  const mark = (level, x, y) => {
    const isBlank = level.map[y][x] === BLANK;
    put(level, x, y, isBlank && pin === PINNED ? setup.floor : level.map[y][x], pin);
  };
  return { reach: (x, y) => sketch.touch((level) => mark(level, x, y)) };
}

/** Walls in all but a rectangle. One that begins outside the present room is added to it. */
function outlineStroke(firstX, firstY) {
  const before = structuredClone(sketch.level);
  const adds = before.pinned[firstY][firstX] === OUTSIDE;
  const isBetween = (value, one, other) => Math.min(one, other) <= value && value <= Math.max(one, other);
  const draw = (level, lastX, lastY) => before.map.forEach((row, y) => row.forEach((tile, x) => {
    const wasOutside = before.pinned[y][x] === OUTSIDE;
    const isInside = (isBetween(x, firstX, lastX) && isBetween(y, firstY, lastY)) || (adds && !wasOutside);
    if (!isInside) put(level, x, y, setup.wall, OUTSIDE);
    else if (wasOutside) put(level, x, y, BLANK, UNPINNED);
    else put(level, x, y, tile, before.pinned[y][x]);
  }));
  return { reach: (x, y) => sketch.touch((level) => draw(level, x, y)) };
}

const TILE_TOOLS = setup.tiles.map((name, tile) => ({
  name,
  key: tile < 10 ? String((tile + 1) % 10) : "",
  hint: "Click or drag to paint. A dot marks a pin, which the generator keeps.",
  begin: brush(tile),
  drawIcon: (context) => drawTile(context, tile, 0, 0, 1),
}));

const SHAPE_TOOLS = [
  {
    name: "erase",
    key: "e",
    hint: "Blank cells are left for the generator to fill.",
    begin: brush(BLANK),
    drawIcon: (context) => drawTile(context, BLANK, 0, 0, 1),
  },
  {
    name: "pin",
    key: "p",
    hint: "Click or drag to pin and unpin cells.",
    begin: pinStroke,
    drawIcon: (context) => drawPin(context, 0.5, 0.5, 0.4),
  },
  {
    name: "outline",
    key: "o",
    hint: "Drag the room's rectangle. Drag from outside it to add a wing.",
    begin: outlineStroke,
    drawIcon(context) {
      drawTile(context, setup.wall, 0, 0, 1);
      context.clearRect(0.15, 0.15, 0.4, 0.7);
      context.clearRect(0.15, 0.5, 0.7, 0.35);
    },
  },
];

const buttons = new Map();
export let tool;

function choose(chosen) {
  tool = chosen;
  for (const [each, button] of buttons) button.setAttribute("aria-pressed", each === chosen);
  byId("hint").textContent = `${chosen.hint} ${KEYBOARD}`;
}

function buttonFor(entry) {
  const icon = element("canvas", { width: ICON_PIXELS, height: ICON_PIXELS });
  const context = icon.getContext("2d");
  context.scale(ICON_PIXELS, ICON_PIXELS);
  entry.drawIcon(context);
  const parts = [icon, element("span", {}, entry.name), element("kbd", {}, entry.key)];
  buttons.set(entry, element("button", { onclick: () => choose(entry), title: entry.name, ariaLabel: entry.name }, ...parts));
  return buttons.get(entry);
}

/** Only a side that has changed is written, since the other may just be being typed. */
function showSize({ both = false } = {}) {
  const [width, height] = sizeOf(sketch.level.map);
  for (const [field, side] of [[byId("width"), width], [byId("height"), height]]) {
    if (both || field.dataset.shown !== String(side)) field.value = field.dataset.shown = side;
  }
}

/** The server says whether the generator takes the size, before the level is touched. */
async function resize() {
  const [width, height] = [byId("width").valueAsNumber, byId("height").valueAsNumber];
  try {
    if (![width, height].every((side) => Number.isInteger(side) && side >= 1 && side <= setup.maxSide)) {
      throw new Error(`The width and the height are whole numbers from 1 to ${setup.maxSide}.`);
    }
    await ask("POST", "judge", blankLevel(width, height));
    const fitted = (cells, filler) => grid(width, height, (x, y) => cells[y]?.[x] ?? filler);
    sketch.change({ map: fitted(sketch.level.map, BLANK), pinned: fitted(sketch.level.pinned, UNPINNED) });
  } catch (error) {
    showSize({ both: true });
    throw error;
  }
}

export function startTools() {
  byId("palette").append(...TILE_TOOLS.map(buttonFor));
  byId("tools").append(...SHAPE_TOOLS.map(buttonFor));
  choose(TILE_TOOLS[setup.wall]);
  document.addEventListener("keydown", (event) => {
    if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
    const named = [...buttons.keys()].find((each) => each.key === event.key.toLowerCase());
    if (named) choose(named);
  });

  byId("unpin-all").onclick = () => sketch.change({ pinned: unpinned(sketch.level.map) });
  byId("clear").onclick = () => {
    sketch.change(blankLevel(...(setup.resizable ? sizeOf(sketch.level.map) : [setup.width, setup.height])));
  };
  for (const side of [byId("width"), byId("height")]) {
    Object.assign(side, { max: setup.maxSide, disabled: !setup.resizable, onchange: reporting(resize) });
  }
  if (!setup.resizable) byId("size").title = "This generator works at one size only";
  sketch.addEventListener("settle", () => showSize());
}
