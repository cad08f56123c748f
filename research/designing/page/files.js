// Opens level files, and exports levels.

import { ask, send, setup } from "./api.js";
import { card, showCards } from "./cards.js";
import { button, byId, element } from "./dom.js";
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
  const withThem = async () => {
    await download({ with_unplayable: true });
    close();
  };
  const levels = leftOut === 1 ? "1 level that is" : `${leftOut} levels that are`;
  warn([`Left out ${levels} not playable.`], button("Export with them", reporting(withThem)));
}

export function startFiles() {
  byId("format").append(...setup.formats.map((name) => new Option(FORMAT_NAMES[name], name)));
  byId("open").onclick = () => byId("files").click();
  byId("files").onchange = reporting(open);
  byId("export").onclick = reporting(() => download({ sketch, with_unplayable: true }));
  byId("export-all").onclick = reporting(exportAll);
}
