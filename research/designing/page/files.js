// Opens level files, and exports levels.

import { ask, send, setup } from "./api.js";
import { button, byId, counted, element } from "./dom.js";
import { editor } from "./editor.js";
import { levelOf, shownOf } from "./level.js";
import { reporting, tell, warn } from "./notice.js";
import { pulse } from "./pulse.js";
import { screen } from "./screen.js";
import { replaceBoard } from "./shelves.js";

const FORMAT_NAMES = { text: "Text", csv: "CSV", tiled: "Tiled", godot: "Godot", ldtk: "LDtk", xsb: "XSB" };
const MEGABYTE = 1e6;

const baseNameOf = (path) => path.split(/[\\/]/).at(-1).normalize().toLowerCase();

/** Asks for files with one of the hidden inputs. */
function pick(id, onPicked) {
  byId(id).onchange = reporting(() => {
    const files = [...byId(id).files];
    byId(id).value = "";
    return onPicked(files);
  });
  return () => byId(id).click();
}

/**
 * Opens `files` without the layers `ignored`. What a map refers to may lie in other folders, which one dialog
 * cannot reach, so it can be added later, or be looked for among the files of a folder, which are `spare`.
 */
async function open(files, ignored = [], spare = []) {
  if (files.reduce((total, file) => total + file.size, 0) > setup.maxMegabytes * MEGABYTE) {
    throw new Error(`That is too large. The page takes up to ${setup.maxMegabytes} MB at once. Choose fewer files.`);
  }
  const form = new FormData();
  for (const file of files) form.append("files", file, file.name);
  for (const layer of ignored) form.append("ignored", layer);
  const answer = await ask("POST", "open", form).catch((error) => {
    if (!error.missing && !error.layer) throw error;
    return { warnings: [error.message], missing: error.missing ? [error.missing] : [], layer: error.layer };
  });

  const { first, count, warnings, missing, layer } = answer;
  const found = spare.filter((file) => missing.some((name) => baseNameOf(name) === baseNameOf(file.name)));
  if (found.length) return open([...files, ...found], ignored, spare.filter((file) => !found.includes(file)));
  if (first) {
    const targets = Object.keys(first.targets).length ? first.targets : editor.level.targets;
    await replaceBoard(levelOf({ ...first, targets }));
    await pulse();
    if (count > 1) tell(`Opened ${counted(count, "level")}. The first is on the board, and all are on a shelf below.`);
  }
  const remedies = [];
  if (layer) remedies.push(button("Open without this layer", reporting(() => open(files, [...ignored, layer], spare))));
  if (missing.length) {
    remedies.push(button("Add files…", pick("more-files", (more) => open([...files, ...more], ignored, spare))));
    remedies.push(button("Look in a folder…", pick("more-folder", (more) => open(files, ignored, more))));
  }
  return warn(warnings, ...remedies);
}

/** Saves the file that the server makes of a request. Returns how many of its levels cannot be played. */
async function download(request) {
  const response = await send("POST", "export", { format: byId("format").value, ...request });
  const name = response.headers.get("File-Name");
  if (name) {
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: decodeURIComponent(name) }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  return Number(response.headers.get("Unplayable"));
}

async function exportAll() {
  const leftOut = await download({});
  if (!leftOut) return;
  const withThem = button("Export with them", reporting(() => download({ with_unplayable: true })));
  warn([`Left out ${counted(leftOut, "level")} that ${leftOut === 1 ? "is" : "are"} not playable.`], withThem);
}

/** A level from a map is offered in the map's own format first. */
function offerFormats(ofTheMap) {
  const chosen = ofTheMap || byId("format").value;
  const names = new Set([...setup.formats, ofTheMap].filter(Boolean));
  byId("format").replaceChildren(...[...names].map((name) => new Option(FORMAT_NAMES[name], name, false, name === chosen)));
}

export function startFiles() {
  screen.addEventListener("tiles", (event) => offerFormats(event.detail.format));
  byId("open").onclick = pick("files", open);
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    reporting(open)([...event.dataTransfer.files]);
  });
  byId("export").onclick = reporting(() => download({ sketch: shownOf(screen.finishedLevel()), with_unplayable: true }));
  byId("export-all").onclick = reporting(exportAll);
}
