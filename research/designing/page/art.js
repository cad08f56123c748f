// The pictures of the tiles: the game's, or those of the map that a level was opened from.

import { send, server, setup } from "./api.js";
import { element } from "./dom.js";

const KEPT_SIZES = 8;

async function imageOf(response) {
  return createImageBitmap(await response.blob());
}

class Tiles {
  #scaled = new Map();

  /** `atlas` is a row of squares, and `format` the one that the map came in, if there is a map. */
  constructor(atlas, format) {
    this.atlas = atlas;
    this.format = format;
  }

  /** The atlas with squares of `side` pixels. Copying from that is many times faster than scaling each cell. */
  at(side) {
    if (!this.#scaled.has(side)) {
      if (this.#scaled.size === KEPT_SIZES) this.#scaled.clear();
      const { width, height } = this.atlas;
      const canvas = element("canvas", { width: (width / height) * side, height: side });
      const context = canvas.getContext("2d");
      context.imageSmoothingQuality = "high";
      for (let tile = 0; tile < width / height; tile++) {
        context.drawImage(this.atlas, tile * height, 0, height, height, tile * side, 0, side, side);
      }
      this.#scaled.set(side, canvas);
    }
    return this.#scaled.get(side);
  }
}

// By the key of a map, or null for the game's own.
const loaded = new Map();
server.addEventListener("setup", () => loaded.clear());

export function tilesOf(document) {
  if (!loaded.has(document)) {
    const load = async () => {
      const response = await send("POST", "tiles", { document });
      return new Tiles(await imageOf(response), response.headers.get("Map-Format"));
    };
    loaded.set(document, load());
    loaded.get(document).catch(() => loaded.delete(document));
  }
  return loaded.get(document);
}

/** How a sketch is drawn. In the user's art it has a `picture`, with variants and decoration, as it is exported. */
export async function artOf(sketch, pixels) {
  const { map, pinned, document } = sketch;
  const tiles = await tilesOf(document);
  if (!document && !setup.hasCustomArt) return { tiles };
  const image = await imageOf(await send("POST", "picture", { sketch: { map, pinned, document }, pixels }));
  return { tiles, picture: { image, map, document } };
}
