// Puts the page together.

import { setup } from "./api.js";
import { startBoard } from "./board.js";
import { byId } from "./dom.js";
import { startDraft } from "./draft.js";
import { editor } from "./editor.js";
import { startFiles } from "./files.js";
import { closeWarning, reporting } from "./notice.js";
import { startPlay } from "./play.js";
import { startPulse } from "./pulse.js";
import { startRules } from "./rules.js";
import { screen } from "./screen.js";
import { keep, startShelves } from "./shelves.js";
import { startStrokes } from "./strokes.js";
import { startSuggestions } from "./suggestions.js";
import { chooseByKey, resetSizeFields, startTools } from "./tools.js";
import { startTraining } from "./training.js";
import { startVerdict } from "./verdict.js";

/** Takes back one thing: a move in a game, a look at a suggestion, a size that is being typed, or an edit. */
function undo() {
  if (screen.scene?.onUndo) screen.scene.onUndo();
  else if (screen.scene) screen.show(null);
  else if (!resetSizeFields()) editor.undo();
}

function redo() {
  if (!screen.scene) editor.redo();
}

function onKey(event) {
  if (byId("rules").open) return;
  const key = event.key.toLowerCase();
  if (key === "escape" && screen.scene) screen.show(null);
  if (!event.ctrlKey && !event.metaKey) {
    const isTyping = event.target.matches("select, input:not([type=checkbox], [type=range])");
    if (!isTyping && !event.altKey && !screen.scene) chooseByKey(key);
    return;
  }
  if (key === "s") reporting(keep)();
  else if (key === "y" || (key === "z" && event.shiftKey)) redo();
  else if (key === "z") undo();
  else return;
  event.preventDefault();
}

function showHistory() {
  byId("undo").disabled = !screen.scene && !editor.canUndo;
  byId("redo").disabled = Boolean(screen.scene) || !editor.canRedo;
}

function startEditing() {
  byId("undo").onclick = () => {
    undo();
    if (screen.scene) screen.reveal();
  };
  byId("redo").onclick = redo;
  byId("back").onclick = () => screen.show(null);
  byId("name").oninput = () => editor.touch((level) => Object.assign(level, { name: byId("name").value }));
  byId("name").onchange = () => editor.settle();
  document.addEventListener("keydown", onKey);
  screen.addEventListener("level", showHistory);
  editor.addEventListener("settle", () => {
    closeWarning();
    if (byId("name").value !== editor.level.name) byId("name").value = editor.level.name;
  });
}

byId("run").textContent = `${setup.game} · ${setup.source}`;
for (const start of [startTools, startStrokes, startVerdict, startSuggestions, startFiles, startPlay, startShelves, startEditing]) {
  start();
}
if (setup.hasWorkshop) {
  startRules();
  startTraining();
}
await startBoard();
await startDraft();
await startPulse();
document.body.ariaBusy = false;
