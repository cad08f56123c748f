// Draws a level on a canvas, inside a rim of wall.

import { setup } from "./api.js";
import { BLANK, OUTSIDE, PINNED, sizeOf } from "./level.js";

// In cells.
export const RIM = 0.3;
const COLOURS = { rim: "#2b3045", blank: "#fbfcfe", grid: "#e3e6ef", route: "#eb345ec0", blame: "#eb345e", pin: "#1b66c9" };

export const tileName = (tile) => (tile === BLANK ? "blank" : setup.tiles[tile]);

/** `context` measures in cells, of `side` pixels each. */
export function drawTile(context, tiles, side, tile, x, y) {
  if (tile === BLANK) {
    context.fillStyle = COLOURS.grid;
    context.fillRect(x, y, 1, 1);
    context.fillStyle = COLOURS.blank;
    context.fillRect(x, y, 1 - 1 / side, 1 - 1 / side);
  } else {
    context.drawImage(tiles.at(side), tile * side, 0, side, side, x, y, 1, 1);
  }
}

export function drawDisc(context, x, y, radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

export function drawPin(context, x, y, radius) {
  drawDisc(context, x, y, radius, "white");
  drawDisc(context, x, y, radius * 0.7, COLOURS.pin);
}

/** The box [left, top, right, bottom] of cells in which two views of one size differ, or null if they are alike. */
export function damageBetween(before, after) {
  const cells = [];
  after.map.forEach((row, y) => row.forEach((tile, x) => {
    if (tile !== before.map[y][x] || after.pinned[y][x] !== before.pinned[y][x]) cells.push([x, y]);
  }));
  const segments = (route) => route.map((cell, index) => [...cell, route[index + 1]]);
  const marksOf = ({ solution, blamed, heat }) => new Map([...segments(solution), ...blamed, ...heat].map((mark) => [String(mark), mark]));
  const [old, now] = [marksOf(before), marksOf(after)];
  for (const [key, mark] of [...old, ...now]) {
    if (old.has(key) !== now.has(key)) cells.push(mark);
  }
  if (!cells.length) return null;
  const [xs, ys] = [0, 1].map((axis) => cells.map((cell) => cell[axis]));
  // A mark reaches into the next cell.
  return [Math.min(...xs) - 2, Math.min(...ys) - 2, Math.max(...xs) + 3, Math.max(...ys) + 3];
}

/**
 * Sizes the canvas for cells of `side` whole pixels, and draws a view on it, or only the cells in `box`.
 * The context that it returns measures in cells.
 */
export function drawLevel(canvas, side, art, view, box = null) {
  const { map, pinned, document, solution = [], blamed = [], heat = [] } = view;
  const [width, height] = sizeOf(map);
  const [left, top, right, bottom] = box ?? [-1, -1, width + 1, height + 1];
  const forEachCell = (draw) => {
    for (let y = Math.max(top, 0); y < Math.min(bottom, height); y++) {
      for (let x = Math.max(left, 0); x < Math.min(right, width); x++) draw(x, y);
    }
  };
  const rim = Math.round(RIM * side);
  if (canvas.width !== width * side + 2 * rim) canvas.width = width * side + 2 * rim;
  if (canvas.height !== height * side + 2 * rim) canvas.height = height * side + 2 * rim;
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(side, 0, 0, side, rim, rim);
  context.save();
  context.beginPath();
  context.rect(left, top, right - left, bottom - top);
  context.clip();
  context.fillStyle = COLOURS.rim;
  context.fill();

  // A map's picture may be a stroke behind. The cells that have changed since are drawn over it.
  const { tiles, picture } = art;
  const isPictured = picture && picture.document === document && String(sizeOf(picture.map)) === String([width, height]);
  if (isPictured) context.drawImage(picture.image, 0, 0, width, height);
  forEachCell((x, y) => {
    const tile = map[y][x];
    if (!isPictured || tile === BLANK || tile !== picture.map[y][x]) drawTile(context, tiles, side, tile, x, y);
  });

  drawHeat(context, heat);
  drawRoute(context, solution);
  if (pinned) forEachCell((x, y) => drawMark(context, pinned[y][x], x, y));
  drawBlame(context, side, blamed);
  context.restore();
  return context;
}

function drawMark(context, flags, x, y) {
  if (flags === PINNED) drawPin(context, x + 0.83, y + 0.17, 0.13);
  if (flags === OUTSIDE) {
    context.fillStyle = `${COLOURS.rim}c0`;
    context.fillRect(x, y, 1, 1);
  }
}

function drawHeat(context, heat) {
  const hottest = Math.max(...heat.map(([, , share]) => share));
  for (const [x, y, share] of heat) {
    context.fillStyle = `rgb(255 106 0 / ${0.85 * (share / hottest) ** 0.7})`;
    context.fillRect(x, y, 1, 1);
  }
}

function drawRoute(context, cells) {
  if (cells.length < 2) return;
  context.beginPath();
  for (const [x, y] of cells) context.lineTo(x + 0.5, y + 0.5);
  Object.assign(context, { strokeStyle: COLOURS.route, lineWidth: 0.11, lineJoin: "round", lineCap: "round" });
  context.stroke();
}

/** Frames the cells. Neighbours share one frame. */
function drawBlame(context, side, cells) {
  const blamed = new Set(cells.map(String));
  context.beginPath();
  context.fillStyle = `${COLOURS.blame}30`;
  for (const [x, y] of cells) {
    context.fillRect(x, y, 1, 1);
    for (const [dx, dy] of [[-1, 0], [1, 0], [0, -1], [0, 1]]) {
      if (blamed.has(String([x + dx, y + dy]))) continue;
      context.moveTo(x + (dx > 0), y + (dy > 0));
      context.lineTo(x + (dx >= 0), y + (dy >= 0));
    }
  }
  Object.assign(context, { strokeStyle: COLOURS.blame, lineWidth: Math.max(0.14, 2 / side), lineCap: "round" });
  context.stroke();
}
