// The large picture of the level on the screen: its size, its art, and the marks on it.

import { oneAtATime, server } from "./api.js";
import { artOf, tilesOf } from "./art.js";
import { byId, clamp, isSame } from "./dom.js";
import { RIM, damageBetween, drawLevel } from "./drawing.js";
import { shownOf } from "./level.js";
import { warn } from "./notice.js";
import { screen } from "./screen.js";

// The side of a cell, in CSS pixels. A board that does not fit with the least that is easy to hit scrolls.
const [TINY_SIDE, LEAST_EASY_SIDE, SCROLLING_SIDE, MOST_SIDE] = [2, 10, 24, 84];
const ZOOM_STEP = 1.3;
const SCROLLBAR_PIXELS = 18;
// What every browser can draw on.
const [MOST_CANVAS_SIDE, MOST_CANVAS_PIXELS] = [16_000, 16_000_000];

const canvas = byId("board");
const frame = byId("frame");
let art = null;
// The route, the cells that a reason is about, the pinned cells in the generator's way, and where players fail.
let marks = { solution: [], blamed: [], obstacle: [], heat: [] };
// What the canvas shows, unless a scene has drawn on it. A stroke then repaints only the cells that differ.
let drawn = null;
// The side that the designer has chosen, and the size of level for which they did.
let zoom = null;
let pixels = 1;
let isDue = false;

function fittingSides(size) {
  return [frame.offsetWidth / (size[0] + 2 * RIM) - 0.2, frame.offsetHeight / (size[1] + 2 * RIM) - 0.2];
}

function sideFor(size) {
  if (zoom?.size === String(size)) return zoom.side;
  const sides = fittingSides(size);
  if (Math.min(...sides) >= LEAST_EASY_SIDE) return Math.min(...sides);
  // A long level then scrolls along its length only.
  return clamp(Math.max(...sides) - SCROLLBAR_PIXELS / Math.min(...size), LEAST_EASY_SIDE, SCROLLING_SIDE);
}

function draw() {
  isDue = false;
  const { level, scene } = screen;
  const [width, height] = level.size.map((cells) => cells + 1);
  const most = Math.min(MOST_CANVAS_SIDE / Math.max(width, height), Math.sqrt(MOST_CANVAS_PIXELS / (width * height)));
  const before = pixels;
  pixels = Math.floor(Math.min(clamp(sideFor(level.size), TINY_SIDE, MOST_SIDE) * devicePixelRatio, most));
  const { solution, blamed, obstacle, heat } = marks;
  const view = scene?.map
    ? { map: scene.map, document: level.document }
    : { ...shownOf(level), solution, heat, blamed: obstacle.length ? obstacle : blamed };
  const layout = String([pixels, devicePixelRatio, level.size, level.document]);
  const isPatch = !scene && drawn?.layout === layout && drawn.tiles === art.tiles && drawn.picture === art.picture;
  const box = isPatch ? damageBetween(drawn.view, view) : null;
  if (isPatch && !box) return;
  const context = drawLevel(canvas, pixels, art, view, box);
  drawn = scene ? null : { layout, view, ...art };
  canvas.style.width = `${canvas.width / devicePixelRatio}px`;
  byId("sheet").style.setProperty("--side", `${pixels / devicePixelRatio}px`);
  byId("sheet").style.setProperty("--rim", `${Math.round(RIM * pixels) / devicePixelRatio}px`);
  scene?.decorate?.(context, art.tiles, pixels);
  if (scene?.focus) placeCursor(scene.focus, { follow: true });
  if (pixels !== before && (art.picture || level.document)) loadArt();
}

function redraw() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

const loadArt = oneAtATime(async () => {
  const { tiles } = art;
  try {
    const sketch = shownOf(screen.level);
    art = await artOf({ ...sketch, map: screen.scene?.map ?? sketch.map }, pixels);
  } catch (error) {
    if (error.status === 400) warn([error.message]);
    art = { tiles };
  }
  if (art.tiles !== tiles) screen.dispatchEvent(new CustomEvent("tiles", { detail: art.tiles }));
  if (art.tiles !== tiles || art.picture) redraw();
});

export function mark(parts) {
  marks = { ...marks, ...parts };
  redraw();
}

/** With `follow`, the board scrolls to the cell. */
export function placeCursor([x, y], { follow = false } = {}) {
  const { style } = byId("cursor");
  style.setProperty("--x", x);
  style.setProperty("--y", y);
  if (follow) byId("cursor").scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function cellUnder({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  const scale = canvas.width / box.width;
  return [clientX - box.left, clientY - box.top].map((at) => Math.floor((at * scale - Math.round(RIM * pixels)) / pixels));
}

/** The middle of the view stays where it is. */
function zoomTo(side) {
  const middle = [
    (frame.scrollLeft + frame.clientWidth / 2) / frame.scrollWidth,
    (frame.scrollTop + frame.clientHeight / 2) / frame.scrollHeight,
  ];
  zoom = side && { side: clamp(side, TINY_SIDE, MOST_SIDE), size: String(screen.level.size) };
  draw();
  frame.scrollTo(middle[0] * frame.scrollWidth - frame.clientWidth / 2, middle[1] * frame.scrollHeight - frame.clientHeight / 2);
}

export async function startBoard() {
  art = { tiles: await tilesOf(null) };
  screen.dispatchEvent(new CustomEvent("tiles", { detail: art.tiles }));
  byId("zoom-in").onclick = () => zoomTo(Math.ceil(pixels * ZOOM_STEP) / devicePixelRatio);
  byId("zoom-out").onclick = () => zoomTo(pixels / ZOOM_STEP / devicePixelRatio);
  byId("zoom-fit").onclick = () => {
    const side = Math.min(...fittingSides(screen.level.size));
    zoomTo(side < LEAST_EASY_SIDE ? side : null);
  };
  screen.addEventListener("redraw", () => {
    redraw();
    if (art.picture && !isSame(art.picture.map, screen.scene.map)) loadArt();
  });
  screen.addEventListener("level", () => {
    mark({ obstacle: [], heat: [] });
    loadArt();
  });
  server.addEventListener("setup", loadArt);
  new ResizeObserver(redraw).observe(frame, { box: "border-box" });
}
