// The statistics, which follow each stroke, and the sliders that set their targets.

import { ask, oneAtATime, setup } from "./api.js";
import { showVerdict } from "./board.js";
import { byId, element } from "./dom.js";
import { reporting } from "./notice.js";
import { sketch } from "./sketch.js";

// The server's answer for the level as it was last judged.
export let verdict = { playable: false, solution: [] };
const sliders = new Map();

function statRow({ name, value, goal, met }) {
  const className = met === null ? "" : met ? "good" : "bad";
  return element("tr", {}, element("td", {}, name), element("td", { className }, value), element("td", {}, goal));
}

async function judge() {
  verdict = await ask("POST", "judge", sketch).catch((error) => {
    byId("playable").textContent = "Not judged";
    byId("playable").className = "badge";
    byId("play").disabled = true;
    byId("reason").hidden = true;
    showVerdict({});
    throw error;
  });
  byId("stats").replaceChildren(...verdict.stats.map(statRow));
  const [words, className] = verdict.playable ? ["Playable", "good"]
    : verdict.playable === null ? ["Unknown", "fair"] : ["Not playable yet", "bad"];
  byId("playable").textContent = words;
  byId("playable").className = `badge ${className}`;
  byId("reason").textContent = verdict.reason;
  byId("reason").hidden = !verdict.reason;
  byId("play").disabled = !verdict.playable;
  showVerdict(verdict);
}

function readSliders() {
  const targets = {};
  for (const [name, { wanted, slider, shown }] of sliders) {
    shown.value = wanted.checked ? slider.value : "any";
    if (wanted.checked) targets[name] = slider.valueAsNumber;
  }
  sketch.aim(targets);
}

function addSlider(name, [low, high]) {
  const wanted = element("input", { type: "checkbox", checked: setup.aimsAtFirst, onchange: readSliders });
  const slider = element("input", { type: "range", min: Math.ceil(low), max: Math.floor(high), ariaLabel: `${name} target` });
  slider.value = Math.round((low + high) / 2);
  slider.oninput = () => {
    wanted.checked = true;
    readSliders();
  };
  const shown = element("output");
  sliders.set(name, { wanted, slider, shown });
  byId("targets").append(element("label", { className: "check" }, wanted, name, shown), slider);
  byId("targets").hidden = false;
}

/** A slider holds a stored target to what this run was trained on. */
export function setTargets(targets) {
  for (const [name, { wanted, slider }] of sliders) {
    wanted.checked = name in targets;
    if (wanted.checked) slider.value = targets[name];
  }
  readSliders();
}

export function startVerdict() {
  for (const [name, range] of setup.controls) addSlider(name, range);
  readSliders();
  sketch.addEventListener("change", reporting(oneAtATime(judge)));
}
