// Puts the page together.

import { setup } from "./api.js";
import { startBoard } from "./board.js";
import { keep, startCollection } from "./collection.js";
import { byId, isTyping } from "./dom.js";
import { startFiles } from "./files.js";
import { reporting } from "./notice.js";
import { startPlay } from "./play.js";
import { sketch } from "./sketch.js";
import { startSuggestions } from "./suggestions.js";
import { startTools } from "./tools.js";
import { startVerdict } from "./verdict.js";

function onShortcut(event) {
  if (!event.ctrlKey && !event.metaKey) return;
  const key = event.key.toLowerCase();
  if (key === "s") reporting(keep)();
  else if (isTyping(event)) return;
  else if (key === "y" || (key === "z" && event.shiftKey)) sketch.redo();
  else if (key === "z") sketch.undo();
  else return;
  event.preventDefault();
}

function startEditing() {
  byId("undo").onclick = () => sketch.undo();
  byId("redo").onclick = () => sketch.redo();
  byId("name").oninput = () => sketch.touch((level) => Object.assign(level, { name: byId("name").value }));
  byId("name").onchange = () => sketch.settle();
  document.addEventListener("keydown", onShortcut);
  sketch.addEventListener("settle", () => {
    byId("undo").disabled = !sketch.canUndo;
    byId("redo").disabled = !sketch.canRedo;
    byId("name").value = sketch.level.name;
  });
}

byId("run").textContent = `${setup.game} · ${setup.run}`;
for (const start of [startTools, startBoard, startVerdict, startSuggestions, startFiles, startPlay, startEditing]) {
  start();
}
await reporting(startCollection)();
