// The pointer and the keyboard on the board.

import { cellUnder, placeCursor } from "./board.js";
import { ARROWS, DIAGONALS, byId, clamp } from "./dom.js";
import { tileName } from "./drawing.js";
import { editor } from "./editor.js";
import { PINNED, isOutside } from "./level.js";
import { screen } from "./screen.js";
import { tool } from "./tools.js";

const canvas = byId("board");
let cursor = [0, 0];
// While a stroke is under way, the function that takes it to a cell.
let reach = null;

function moveCursor(x, y, options) {
  const { level } = editor;
  cursor = [clamp(x, 0, level.size[0] - 1), clamp(y, 0, level.size[1] - 1)];
  placeCursor(cursor, options);
  const [column, row] = cursor;
  const pin = level.pinned[row][column] === PINNED ? ", pinned" : "";
  const content = isOutside(level, ...cursor) ? "outside the outline" : tileName(level.map[row][column]) + pin;
  byId("cell").textContent = `column ${column + 1}, row ${row + 1}: ${content}`;
}

function beginStroke() {
  editor.settle();
  const edit = tool.begin(editor.settled, ...cursor);
  reach = (x, y) => editor.touch((level) => edit(level, x, y));
  reach(...cursor);
}

export function endStroke() {
  if (!reach) return;
  reach = null;
  editor.settle();
}

function dropStroke() {
  if (reach) editor.revert();
}

/** A quick pointer skips cells, which a stroke must not. */
function glideTo(x, y, options) {
  const [fromX, fromY] = cursor;
  moveCursor(x, y, options);
  const [dx, dy] = [cursor[0] - fromX, cursor[1] - fromY];
  const steps = Math.max(Math.abs(dx), Math.abs(dy));
  for (let step = 1; reach && step <= steps; step++) {
    reach(fromX + Math.round((dx * step) / steps), fromY + Math.round((dy * step) / steps));
  }
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { scene } = screen;
  const arrow = ARROWS[event.key] ?? (scene?.onArrow && DIAGONALS[event.code]);
  const applies = event.key === " " || event.key === "Enter";
  if (!arrow && !applies) return;
  event.preventDefault();
  if (scene) {
    if (arrow) scene.onArrow?.(...arrow);
    return;
  }
  canvas.classList.add("keyed");
  if (applies || !event.shiftKey) endStroke();
  if (applies || (event.shiftKey && !reach)) beginStroke();
  glideTo(cursor[0] + (arrow?.[0] ?? 0), cursor[1] + (arrow?.[1] ?? 0), { follow: true });
  if (applies) endStroke();
}

export function startStrokes() {
  canvas.onpointerdown = (event) => {
    // A second finger makes it a pinch, which is the browser's.
    if (!event.isPrimary) dropStroke();
    if (!event.isPrimary || screen.scene || event.button !== 0) return;
    canvas.classList.remove("keyed");
    endStroke();
    glideTo(...cellUnder(event));
    beginStroke();
  };
  // A drag goes on beyond the board's edge.
  document.addEventListener("pointermove", (event) => {
    const counts = reach ? event.buttons === 1 : event.target === canvas;
    if (counts && event.isPrimary && !screen.scene) glideTo(...cellUnder(event));
  });
  document.addEventListener("pointerup", endStroke);
  canvas.onpointercancel = dropStroke;
  canvas.onblur = endStroke;
  canvas.onfocus = () => {
    if (canvas.matches(":focus-visible") && !screen.scene) placeCursor(cursor, { follow: !reach });
  };
  canvas.onkeydown = onKey;
  canvas.onkeyup = (event) => {
    if (event.key === "Shift") endStroke();
  };
  // An undo, for one, ends the stroke that was under way.
  editor.addEventListener("settle", () => {
    reach = null;
  });
  screen.addEventListener("level", () => moveCursor(...cursor));
}
