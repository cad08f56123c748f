// Trains a game file's generator on the kept levels, and shows how far that is.

import { ask, server } from "./api.js";
import { byId, counted, say, singly } from "./dom.js";
import { reporting, tell } from "./notice.js";
import { pulse } from "./pulse.js";

// The generator's run as it was when no training was last under way. It is undefined at first.
let idleRun;

function progressOf({ share, secondsLeft, steps, success, isStopping }) {
  if (isStopping) return "Stopping…";
  if (share === null) return "Getting ready to train…";
  if (secondsLeft < 2) return "Loading the new generator…";
  const rate = success === null ? "" : ` ${Math.round(100 * success)}% of its levels meet the goals.`;
  return `${Math.ceil(secondsLeft)} s left. It has tried ${counted(steps, "repair")}.${rate}`;
}

function stateOf({ run, nExamples, nUnlearned }) {
  const examples = counted(nExamples, "example");
  const style = run ? `Trained on ${examples}.`
    : nExamples ? `Not trained yet. Suggestions follow the game file's ${examples}.`
    : "Not trained yet. Suggestions have a plain layout.";
  if (nUnlearned) return `${style} Train to add the style of ${counted(nUnlearned, "kept level")}.`;
  return `${style} Draw ${nExamples ? "more levels" : "a few levels"}, keep them, and train.`;
}

function show(workshop) {
  const { training, run, fault } = workshop;
  byId("train").hidden = Boolean(training);
  byId("train").disabled = workshop.nExamples + workshop.nUnlearned === 0;
  byId("stop").hidden = byId("trained").hidden = !training;
  byId("trained").value = training?.share ?? 0;
  say("training", training ? progressOf(training) : stateOf(workshop));
  byId("training").title = run ? `Other commands take this generator as run=${run}` : "";
  say("training-fault", fault);
  if (training) return;
  if (idleRun !== undefined && run !== idleRun) tell(`Trained on ${counted(workshop.nExamples, "example")}. Ask for new levels.`);
  idleRun = run;
}

export function startTraining() {
  const request = (method) => singly(reporting(async () => {
    await ask(method, "training");
    await pulse();
  }));
  byId("trainer").hidden = false;
  byId("train").onclick = request("POST");
  byId("stop").onclick = request("DELETE");
  server.addEventListener("status", (event) => show(event.detail.workshop));
}
