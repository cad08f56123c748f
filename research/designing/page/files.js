// Opens level files, and exports levels.

import { ask, send, setup } from "./api.js";
import { card, showCards } from "./cards.js";
import { byId, element } from "./dom.js";
import { close, reporting, warn } from "./notice.js";
import { sketch, unpinned } from "./sketch.js";

const FORMAT_NAMES = { text: "Text", csv: "CSV", tiled: "Tiled", godot: "Godot", xsb: "XSB" };
const MEGABYTE = 1e6;

const edit = ({ name, map }) => sketch.change({ name, map, pinned: unpinned(map) });

async function open() {
  const files = [...byId("files").files];
  byId("files").value = "";
  if (files.reduce((total, file) => total + file.size, 0) > setup.maxMegabytes * MEGABYTE) {
    throw new Error(`That is too large. The page takes up to ${setup.maxMegabytes} MB at once.`);
  }
  const form = new FormData();
  for (const file of files) form.append("files", file);
  const { levels, warnings } = await ask("POST", "open", form);
  edit(levels[0]);
  if (levels.length > 1) {
    const cardOf = (level) => card(level, `Edit ${level.name}`, () => edit(level), element("strong", {}, level.name));
    showCards(byId("gallery"), levels.map(cardOf));
  }
  close();
  warn(warnings);
}

/** Without a sketch, the whole collection. */
async function download(own) {
  const response = await send("POST", "export", { format: byId("format").value, sketch: own });
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: decodeURIComponent(response.headers.get("File-Name")) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function startFiles() {
  byId("format").append(...setup.formats.map((name) => new Option(FORMAT_NAMES[name], name)));
  byId("open").onclick = () => byId("files").click();
  byId("files").onchange = reporting(open);
  byId("export").onclick = reporting(() => download(sketch));
  byId("export-all").onclick = reporting(() => download(null));
}
