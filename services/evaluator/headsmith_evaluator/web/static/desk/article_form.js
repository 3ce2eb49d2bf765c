// The form with the article, its slot, its instructions and its rules.

import { byId, drawFrom, setText, setValue } from "./elements.js";
import { isSentence, kindOf, model, nameOf } from "./model.js";
import { addView, change, openSlot, slot, story } from "./open_story.js";
import { clearStaleStatus } from "./status.js";
import { FIELDS, RULES, slotsIn } from "./story.js";

const MAX_INSTRUCTION_CHARACTERS = 500;

export const articleForm = byId("article");
const fields = articleForm.elements;

let drawnKey = null;

function slotOptions({ names, off }) {
  return names.map((name) => {
    const isOff = off.includes(name);
    return Object.assign(new Option(nameOf(name) + (isOff ? " (off)" : ""), name), { disabled: isOff });
  });
}

// A slot that has work in it stays on offer, even if the house style has dropped it.
function showSlots() {
  const names = [...new Set([...model.slots, ...slotsIn(story), slot])];
  const off = model.takes_instructions ? [] : names.filter(isSentence);
  drawFrom(fields.slot, { names, off }, slotOptions);
  setValue(fields.slot, slot);
}

// `maxlength` would cut a pasted text short without a word.
function showInstructions() {
  const over = [...story.fields.instructions].length - MAX_INSTRUCTION_CHARACTERS;
  const note = over > 0 ? `Too long by ${over}. The limit is ${MAX_INSTRUCTION_CHARACTERS} characters.` : `Characters left: ${-over}`;
  fields.instructions.setCustomValidity(over > 0 ? note : "");
  fields.instructions.disabled = !model.takes_instructions;
  Object.assign(byId("room"), { textContent: note, className: over > 0 ? "warning" : "note", hidden: !model.takes_instructions });
  byId("no-instructions").hidden = model.takes_instructions;
  for (const field of [fields.instructions, fields.slot]) field.removeAttribute("aria-describedby");
  if (model.takes_instructions) fields.instructions.setAttribute("aria-describedby", "room");
  else for (const field of [fields.instructions, fields.slot]) field.setAttribute("aria-describedby", "no-instructions");
}

function show() {
  for (const name of FIELDS) setValue(fields[name], story.fields[name]);
  const ruleCount = RULES.filter((name) => story.fields[name]).length;
  if (drawnKey !== story.key && ruleCount) byId("rules").open = true;
  drawnKey = story.key;
  setText(byId("rules").firstElementChild, ruleCount ? `Rules (${ruleCount})` : "Rules");
  showSlots();
  showInstructions();
  drawFrom(byId("brands"), model.brands, (names) => names.map((name) => new Option(name, name)));
  setText(byId("suggest"), `Suggest ${kindOf(slot)}s`);
}

addView(show);
articleForm.addEventListener("input", ({ target: { name, value } }) => {
  clearStaleStatus();
  if (name === "slot") openSlot(value);
  else change((next) => (next.fields[name] = value));
});
articleForm.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) articleForm.requestSubmit();
});
