// The form for a game file's roles, jump and goals. Each control is an `element` with `read()` for its value.

import { ask, setup } from "./api.js";
import { byId, element, isSame, say } from "./dom.js";
import { reporting, tell } from "./notice.js";
import { pulse } from "./pulse.js";

const row = (title, ...cells) => element("tr", { title }, ...cells.map((content) => element("td", {}, content)));
const check = (text, box) => element("label", { className: "check" }, box, text);

function rangeControl(name, range) {
  const fields = ["least", "most"].map((end, index) =>
    element("input", { type: "number", min: 0, value: range?.[index] ?? "", placeholder: end, ariaLabel: `${end} ${name}` }));
  const read = () => {
    const ends = fields.map((field) => (field.value === "" ? null : field.valueAsNumber));
    return ends.every((end) => end === null) ? null : ends;
  };
  return { element: element("span", { className: "row" }, fields[0], "to", fields[1]), read };
}

/** A key also says which locks it opens. `refresh(locks)` offers it the tiles that are locks now. */
function roleControl(name, { role, opens, consumed }, roleNames) {
  const options = roleNames.map((each) => new Option(each, each, false, each === role));
  const select = element("select", { ariaLabel: `Role of ${name}` }, ...options);
  const boxes = new Map(setup.tiles.map((tile) => [tile, element("input", { type: "checkbox", checked: opens.includes(tile) })]));
  const usedUp = element("input", { type: "checkbox", checked: consumed });
  const details = element("span", { className: "row" });
  let offered = [];
  const isKey = () => select.value === "key";
  const refresh = (locks) => {
    if (!isSame(locks, offered) || !details.hasChildNodes()) {
      details.replaceChildren(...locks.map((lock) => check(`opens ${lock}`, boxes.get(lock))), check("is used up", usedUp));
    }
    offered = locks;
    details.hidden = !isKey();
  };
  const read = () => ({
    role: select.value,
    opens: isKey() ? offered.filter((lock) => boxes.get(lock).checked) : [],
    consumed: isKey() && usedUp.checked,
  });
  return { element: element("span", { className: "row" }, select, details), read, refresh };
}

function jumpControl({ sideView, listsArcs, jump }) {
  const fields = [byId("jump-height"), byId("jump-width")];
  const isOffered = sideView && !listsArcs;
  byId("jump-rule").hidden = !isOffered;
  byId("listed-jump").hidden = !listsArcs;
  byId("jumps").checked = jump !== null;
  [fields[0].value, fields[1].value] = [jump?.height ?? 2, jump?.width ?? 3];
  const refresh = () => fields.forEach((field) => Object.assign(field, { disabled: !isOffered || !byId("jumps").checked }));
  const read = () => {
    if (!isOffered) return jump;
    return byId("jumps").checked ? { height: fields[0].valueAsNumber, width: fields[1].valueAsNumber } : null;
  };
  return { read, refresh };
}

/** Only what was changed is sent, so that an edit which was made in the file meanwhile stays. */
function changesOf(controls, before) {
  const values = [...controls].map(([name, control]) => [name, control.read()]);
  return Object.fromEntries(values.filter(([name, value]) => !isSame(value, before[name])));
}

async function showForm() {
  const rules = await ask("GET", "rules");
  const roles = new Map(setup.tiles.map((name) => [name, roleControl(name, rules.roles[name], rules.roleNames)]));
  const goals = new Map(Object.entries(rules.goals).map(([name, range]) => [name, rangeControl(name, range)]));
  const jump = jumpControl(rules);
  byId("rules-file").textContent = rules.file;
  byId("tile-rules").replaceChildren(...setup.tiles.map((name) => row("", name, roles.get(name).element, goals.get(name).element)));
  byId("goal-rules").replaceChildren(...rules.statistics.map((name) => row(setup.meanings[name] ?? "", name, goals.get(name).element)));

  const form = byId("rules-form");
  form.oninput = () => {
    const locks = setup.tiles.filter((name) => roles.get(name).read().role === "lock");
    for (const control of [jump, ...roles.values()]) control.refresh(locks);
    say("rules-fault", "");
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const changes = { roles: changesOf(roles, rules.roles), goals: changesOf(goals, rules.goals) };
    try {
      await ask("POST", "rules", { ...changes, ...changesOf([["jump", jump]], rules) });
    } catch (error) {
      say("rules-fault", `Nothing was changed. ${error.message}`);
      byId("rules-fault").scrollIntoView({ block: "nearest" });
      return;
    }
    await pulse();
    byId("rules").close();
    tell(`Saved ${setup.source}.`);
  };
  form.oninput();
  byId("rules").showModal();
}

export function startRules() {
  byId("edit-rules").hidden = false;
  byId("edit-rules").onclick = reporting(showForm);
  byId("cancel-rules").onclick = () => byId("rules").close();
}
