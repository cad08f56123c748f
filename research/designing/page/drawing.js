// Draws a level on a canvas, inside a rim of wall.

import { addressOf, setup } from "./api.js";
import { BLANK, OUTSIDE, PINNED, sizeOf } from "./sketch.js";

// In cells.
export const RIM = 0.3;
const COLOURS = { rim: "#2b3045", blank: "#fbfcfe", grid: "#e3e6ef", route: "#eb345ec0", blame: "#eb345e", pin: "#1b66c9" };

const atlas = new Image();
atlas.src = addressOf("tiles.png");
await atlas.decode();

export function drawTile(context, tile, x, y, side) {
  if (tile === BLANK) {
    context.fillStyle = COLOURS.grid;
    context.fillRect(x, y, side, side);
    context.fillStyle = COLOURS.blank;
    context.fillRect(x + side / 50, y + side / 50, side * 0.96, side * 0.96);
  } else {
    context.drawImage(atlas, tile * atlas.height, 0, atlas.height, atlas.height, x, y, side, side);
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

/** Sizes the canvas for cells of `side` whole pixels. The context that it returns measures in cells. */
export function drawLevel(canvas, side, { map, pinned, solution = [], blamed = [] }) {
  const [width, height] = sizeOf(map);
  const rim = Math.round(RIM * side);
  [canvas.width, canvas.height] = [width * side + 2 * rim, height * side + 2 * rim];
  const context = canvas.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.fillStyle = COLOURS.rim;
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.setTransform(side, 0, 0, side, rim, rim);
  map.forEach((row, y) => row.forEach((tile, x) => drawTile(context, tile, x, y, 1)));
  drawRoute(context, solution);
  Object.assign(context, { strokeStyle: COLOURS.blame, lineWidth: 0.14 });
  for (const [x, y] of blamed) context.strokeRect(x - 0.07, y - 0.07, 1.14, 1.14);
  pinned?.forEach((row, y) => row.forEach((pin, x) => drawMark(context, pin, x, y)));
  return context;
}

function drawMark(context, pin, x, y) {
  if (pin === PINNED) drawPin(context, x + 0.83, y + 0.17, 0.13);
  if (pin === OUTSIDE) {
    context.fillStyle = `${COLOURS.rim}c0`;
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

export const tileName = (tile) => (tile === BLANK ? "blank" : setup.tiles[tile]);
