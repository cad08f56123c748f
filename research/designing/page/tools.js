// The toolbox. A tool's `begin(before, x, y)` starts a stroke on the level `before`.
// It returns the function `(level, x, y)` that takes the stroke to a cell.

import { setup } from "./api.js";
import { byId, element } from "./dom.js";
import { drawPin, drawTile } from "./drawing.js";
import { editor } from "./editor.js";
import {
  BLANK, OUTSIDE, PINNED, UNPINNED, blankLevel, cellsWith, copyOf, grid, hasOutline, isOutside, resized, sizeOf,
} from "./level.js";
import { reporting } from "./notice.js";
import { screen } from "./screen.js";

const ICON_PIXELS = 64;
const KEYBOARD = "Keys: arrows, Space, Shift to drag.";

function put(level, x, y, tile, flags) {
  level.map[y][x] = tile;
  level.pinned[y][x] = flags;
}

function brush(tile) {
  return (before) => (level, x, y) => {
    if (setup.uniqueTiles.includes(tile)) {
      // It moves, and so leaves the cells that it passes as they were.
      Object.assign(level, copyOf(before));
      for (const [oldX, oldY] of cellsWith(level.map, tile)) {
        put(level, oldX, oldY, setup.floor, level.pinned[oldY][oldX] & OUTSIDE);
      }
    }
    put(level, x, y, tile, tile !== BLANK && byId("pin-painted").checked ? PINNED : UNPINNED);
  };
}

/** The first cell decides whether the stroke pins or unpins. */
function pinStroke(before, firstX, firstY) {
  const pin = before.pinned[firstY][firstX] === PINNED ? UNPINNED : PINNED;
  return (level, x, y) => {
    if (isOutside(level, x, y)) return;
    put(level, x, y, level.map[y][x] === BLANK && pin === PINNED ? setup.floor : level.map[y][x], pin);
  };
}

/** Hides all but a rectangle behind walls. One that begins outside the present room is added to it. */
function outlineStroke(before, firstX, firstY) {
  const adds = isOutside(before, firstX, firstY);
  const isBetween = (value, one, other) => Math.min(one, other) <= value && value <= Math.max(one, other);
  return (level, lastX, lastY) => {
    const isClick = lastX === firstX && lastY === firstY;
    level.pinned = grid(...sizeOf(before.map), (x, y) => {
      const flags = before.pinned[y][x];
      if (isBetween(x, firstX, lastX) && isBetween(y, firstY, lastY)) return flags & PINNED;
      return adds || isClick || x >= before.size[0] || y >= before.size[1] ? flags : flags | OUTSIDE;
    });
  };
}

const TILE_TOOLS = setup.tiles.map((name, tile) => ({
  name,
  key: tile < 10 ? String((tile + 1) % 10) : "",
  hint: "A dot marks a pin, which the generator keeps.",
  begin: brush(tile),
  drawIcon: (context, tiles) => drawTile(context, tiles, ICON_PIXELS, tile, 0, 0),
}));

const SHAPE_TOOLS = [
  {
    name: "erase",
    key: "e",
    hint: "Blank cells are left for the generator to fill.",
    begin: brush(BLANK),
    drawIcon(context) {
      Object.assign(context, { strokeStyle: "#9aa1b8", lineWidth: 0.06 });
      context.setLineDash([0.13, 0.09]);
      context.strokeRect(0.06, 0.06, 0.88, 0.88);
    },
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
    hint: "Drag the room, or from outside it a wing.",
    begin: outlineStroke,
    drawIcon(context, tiles) {
      drawTile(context, tiles, ICON_PIXELS, setup.wall, 0, 0);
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

export function chooseByKey(key) {
  const named = [...buttons.keys()].find((each) => each.key === key);
  if (named) choose(named);
}

function buttonFor(entry) {
  const parts = [element("canvas"), element("span", {}, entry.name), element("kbd", {}, entry.key)];
  buttons.set(entry, element("button", { onclick: () => choose(entry), title: entry.name, ariaLabel: entry.name }, ...parts));
  return buttons.get(entry);
}

function drawIcons(tiles) {
  for (const [entry, button] of buttons) {
    const context = Object.assign(button.firstChild, { width: ICON_PIXELS, height: ICON_PIXELS }).getContext("2d");
    context.scale(ICON_PIXELS, ICON_PIXELS);
    entry.drawIcon(context, tiles);
  }
}

/** Puts the level's size into the two fields. Returns whether something else had been typed there. */
export function resetSizeFields() {
  const fields = [byId("width"), byId("height")];
  const wasTyped = String(fields.map((field) => field.value)) !== String(editor.level.size);
  fields.forEach((field, axis) => Object.assign(field, { value: editor.level.size[axis] }));
  return wasTyped;
}

function sizeFault(width, height) {
  if (![width, height].every((side) => Number.isInteger(side) && side >= 1 && side <= setup.maxSide)) {
    return `The width and the height are whole numbers from 1 to ${setup.maxSide}.`;
  }
  if (height < setup.minHeight) return `This game needs ${setup.minHeight} rows or more.`;
  if (width * height <= setup.maxCells) return null;
  return `${width}x${height} is too large. The page takes up to ${setup.maxCells.toLocaleString("en")} cells. ` +
    "Shorten the other side first.";
}

function resize() {
  const size = [byId("width").valueAsNumber, byId("height").valueAsNumber];
  const fault = sizeFault(...size);
  if (!fault) editor.change(resized(editor.level, ...size));
  resetSizeFields();
  if (fault) throw new Error(fault);
}

function keepFlags(kept) {
  editor.change({ pinned: editor.level.pinned.map((row) => row.map((flags) => flags & kept)) });
}

function clear() {
  const { map, pinned, size } = blankLevel(...(setup.resizable ? editor.level.size : [setup.width, setup.height]));
  editor.change({ map, pinned, size });
}

export function startTools() {
  byId("palette").append(...TILE_TOOLS.map(buttonFor));
  byId("tools").append(...SHAPE_TOOLS.map(buttonFor));
  choose(TILE_TOOLS[setup.wall]);
  screen.addEventListener("tiles", (event) => drawIcons(event.detail));

  byId("unpin-all").onclick = () => keepFlags(OUTSIDE);
  byId("remove-outline").onclick = () => keepFlags(PINNED);
  byId("clear").onclick = clear;
  for (const side of [byId("width"), byId("height")]) {
    Object.assign(side, { max: setup.maxSide, disabled: !setup.resizable, onchange: reporting(resize) });
  }
  if (!setup.resizable) byId("size").title = "This generator works at one size only";
  editor.addEventListener("settle", () => {
    resetSizeFields();
    byId("remove-outline").hidden = !hasOutline(editor.level);
  });
}
