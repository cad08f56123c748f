// The sliders that set the generator's targets. Their ranges follow the level's size.

import { byId, element } from "./dom.js";
import { editor } from "./editor.js";

// By statistic.
let sliders = new Map();

function makeSlider(name) {
  const wanted = element("input", { type: "checkbox" });
  const slider = element("input", { type: "range", ariaLabel: `${name} target` });
  const shown = element("output");
  const aim = () => editor.touch(({ targets }) => {
    if (wanted.checked) targets[name] = slider.valueAsNumber;
    else delete targets[name];
  });
  wanted.oninput = aim;
  slider.oninput = () => {
    wanted.checked = true;
    aim();
  };
  wanted.onchange = slider.onchange = () => editor.settle();
  const parts = [element("label", { className: "check" }, wanted, name, shown), slider];
  return { wanted, slider, shown, parts };
}

/** A slider holds a stored target to its range, as the server does. */
function showTargets() {
  const { targets } = editor.level;
  for (const [name, { wanted, slider, shown }] of sliders) {
    wanted.checked = name in targets;
    slider.value = targets[name] ?? (Number(slider.min) + Number(slider.max)) / 2;
    shown.value = wanted.checked ? slider.value : "any";
  }
}

export function showSliders(ranges) {
  if (String(ranges.map(([name]) => name)) !== String([...sliders.keys()])) {
    sliders = new Map(ranges.map(([name]) => [name, makeSlider(name)]));
    byId("sliders").replaceChildren(...[...sliders.values()].flatMap(({ parts }) => parts));
    byId("targets").hidden = sliders.size === 0;
  }
  for (const [name, [min, max]] of ranges) Object.assign(sliders.get(name).slider, { min, max });
  showTargets();
}

editor.addEventListener("change", showTargets);
