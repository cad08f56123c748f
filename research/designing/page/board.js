// The large picture, and the mouse and the keyboard on it. A scene, such as a game, may take its place.

import { ARROWS, DIAGONALS, byId } from "./dom.js";
import { RIM, drawLevel, tileName } from "./drawing.js";
import { UNPINNED, sizeOf, sketch } from "./sketch.js";
import { tool } from "./tools.js";

// In CSS pixels. Below the least, the board scrolls.
const [LEAST_SIDE, MOST_SIDE] = [10, 84];

const canvas = byId("board");
// The route, and the cells that keep the level from being finished.
let marks = {};
let cursor = [0, 0];
let showsCursor = false;
let stroke = null;
// It has a `level`, and may have `decorate(context)`, `onArrow(dx, dy)` and `onEnd()`.
let scene = null;

export function redraw() {
  const level = scene?.level ?? { ...sketch.level, ...marks };
  const [width, height] = sizeOf(level.map);
  const frame = byId("frame");
  const fitting = Math.min(frame.offsetWidth / (width + 2 * RIM), frame.offsetHeight / (height + 2 * RIM));
  const side = Math.min(Math.max(fitting - 0.2, LEAST_SIDE), MOST_SIDE);
  const context = drawLevel(canvas, Math.floor(side * devicePixelRatio), level);
  canvas.style.width = `${canvas.width / devicePixelRatio}px`;
  if (scene) {
    scene.decorate?.(context);
  } else if (showsCursor) {
    Object.assign(context, { strokeStyle: "#ff9d1f", lineWidth: 0.08 });
    context.strokeRect(cursor[0] + 0.04, cursor[1] + 0.04, 0.92, 0.92);
  }
}

export function showVerdict({ solution, blamed }) {
  marks = { solution, blamed };
  redraw();
}

export function showScene(next, ...buttons) {
  scene?.onEnd?.();
  scene = next;
  byId("editing").hidden = scene !== null;
  byId("showing").hidden = scene === null;
  byId("scene-buttons").replaceChildren(...buttons);
  byId("hint").hidden = byId("cell").hidden = scene !== null;
  redraw();
  if (scene) {
    byId("desk").scrollIntoView({ block: "nearest" });
    canvas.focus();
  }
}

function moveCursor(x, y) {
  const [width, height] = sizeOf(sketch.level.map);
  cursor = [Math.min(Math.max(x, 0), width - 1), Math.min(Math.max(y, 0), height - 1)];
}

function describeCursor() {
  const [x, y] = cursor;
  const pin = sketch.level.pinned[y][x] === UNPINNED ? "" : ", pinned";
  byId("cell").textContent = `column ${x + 1}, row ${y + 1}: ${tileName(sketch.level.map[y][x])}${pin}`;
}

function beginStroke() {
  stroke = tool.begin(...cursor);
  stroke.reach(...cursor);
  describeCursor();
}

function endStroke() {
  if (!stroke) return;
  stroke = null;
  sketch.settle();
}

/** A quick pointer skips cells, which a stroke must not. */
function glideTo(x, y) {
  const [fromX, fromY] = cursor;
  moveCursor(x, y);
  const [dx, dy] = [cursor[0] - fromX, cursor[1] - fromY];
  const steps = Math.max(Math.abs(dx), Math.abs(dy));
  for (let step = 1; stroke && step <= steps; step++) {
    stroke.reach(fromX + Math.round((dx * step) / steps), fromY + Math.round((dy * step) / steps));
  }
  showsCursor = true;
  describeCursor();
  redraw();
}

function cellUnder(event) {
  const box = canvas.getBoundingClientRect();
  const side = box.width / (sizeOf(sketch.level.map)[0] + 2 * RIM);
  return [event.clientX - box.left, event.clientY - box.top].map((pixels) => Math.floor(pixels / side - RIM));
}

function onKey(event) {
  const arrow = ARROWS[event.key] ?? (scene && !event.ctrlKey && !event.metaKey ? DIAGONALS[event.code] : undefined);
  const applies = event.key === " " || event.key === "Enter";
  if (!arrow && !applies) return;
  event.preventDefault();
  if (scene) {
    if (arrow) scene.onArrow?.(...arrow);
    return;
  }
  if (applies || !event.shiftKey) endStroke();
  if (applies || (event.shiftKey && !stroke)) beginStroke();
  glideTo(cursor[0] + (arrow?.[0] ?? 0), cursor[1] + (arrow?.[1] ?? 0));
  if (applies) endStroke();
}

export function startBoard() {
  canvas.onpointerdown = (event) => {
    if (scene || event.button !== 0) return;
    endStroke();
    canvas.setPointerCapture(event.pointerId);
    glideTo(...cellUnder(event));
    beginStroke();
  };
  canvas.onpointermove = (event) => {
    const cell = cellUnder(event);
    if (!scene && (!showsCursor || String(cell) !== String(cursor))) glideTo(...cell);
  };
  canvas.onpointerup = canvas.onpointercancel = canvas.onblur = endStroke;
  canvas.onpointerleave = () => {
    showsCursor = false;
    redraw();
  };
  canvas.onkeydown = onKey;
  canvas.onkeyup = (event) => {
    if (event.key === "Shift") endStroke();
  };

  byId("back").onclick = () => showScene(null);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") showScene(null);
  });
  // Undoing may have changed the size under the cursor, or under a stroke.
  sketch.addEventListener("settle", () => {
    stroke = null;
  });
  let isDue = false;
  sketch.addEventListener("change", () => {
    moveCursor(...cursor);
    if (scene) showScene(null);
    if (!isDue) {
      requestAnimationFrame(() => {
        isDue = false;
        redraw();
      });
    }
    isDue = true;
  });
  new ResizeObserver(redraw).observe(byId("frame"));
}
