// The one level on the screen, to which every figure and button refers.
// It is the editor's, unless a scene shows another: a game that is played, or a suggestion that is watched.

import { byId } from "./dom.js";
import { editor } from "./editor.js";

/** It sends "level" when its level has changed, and "redraw" when only its scene has. */
class Screen extends EventTarget {
  // It has a `level`, and may have `map` to be drawn in the place of the level's, `focus`, `decorate(context)`,
  // `onArrow(dx, dy)`, `onUndo()`, `finish()` and `onEnd()`.
  scene = null;

  get level() { return this.scene?.level ?? editor.level; }

  /** The level for a button to act on. A replay skips to its end first. */
  finishedLevel() {
    editor.settle();
    this.scene?.finish?.();
    return this.level;
  }

  show(scene, ...buttons) {
    this.scene?.onEnd?.();
    this.scene = scene;
    byId("showing").hidden = scene === null;
    byId("scene-buttons").replaceChildren(...buttons);
    // These would edit a level that is not on the screen.
    for (const id of ["toolbox", "name", "targets"]) byId(id).inert = scene !== null;
    byId("desk").classList.toggle("scene", scene !== null);
    this.changed();
    if (scene) this.reveal();
  }

  reveal() {
    byId("desk").scrollIntoView({ block: "nearest" });
    byId("board").focus({ preventScroll: true });
  }

  changed() { this.dispatchEvent(new Event("level")); }
  redraw() { this.dispatchEvent(new Event("redraw")); }
}

export const screen = new Screen();

editor.addEventListener("change", () => (screen.scene ? screen.show(null) : screen.changed()));
