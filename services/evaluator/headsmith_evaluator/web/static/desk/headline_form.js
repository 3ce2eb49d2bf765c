// The headline's field with its findings, what is recorded, and the wordings that it has had.

import { forgetStaleCopy, guardCopying } from "./copying.js";
import { button, byId, drawFrom, element, setText, setValue } from "./elements.js";
import { checkNow, checkSoon, warningsFound } from "./live_check.js";
import { isSentence, kindOf, model, nameOf } from "./model.js";
import { addView, changeWork, request, slot, story, thisTab, work } from "./open_story.js";
import { clearStaleStatus } from "./status.js";
import { isTyped, keepWording, replaceHeadline, slotsIn, workIn } from "./story.js";
import { lengthOf, oneLine } from "./wording.js";

export const headlineForm = byId("pick");
export const headlineField = headlineForm.elements.headline;

// A suggestion came with its findings, which hold until the article or the rules change.
function isAsOffered() {
  const { headline, basis, shown } = work();
  if (!basis || oneLine(headline) !== basis.suggestion.text) return false;
  return basis.generation_id === shown?.generation_id && shown.request === JSON.stringify(request());
}

// All that a check's answer depends on.
export const stateNow = () => JSON.stringify([request(), work().headline]);
const warningsAtHand = () => (isAsOffered() ? work().basis.suggestion.warnings : warningsFound());
export const warningsNow = async () => warningsAtHand() ?? checkNow();

function restoreButton(label, wording) {
  const node = button(label, () => {
    clearStaleStatus();
    changeWork((next) => replaceHeadline(next, { headline: wording.headline, basis: wording.basis && { ...wording.basis, isChosen: true } }));
    headlineField.focus();
  });
  node.setAttribute("aria-description", wording.headline);
  return node;
}

function recordedItem({ name, recorded, unanswered, isRestorable }) {
  const item = element("li", "", element("span", "", element("small", "", name), element("span", "headline", recorded?.headline ?? "")));
  if (isRestorable) item.append(restoreButton("Use again", recorded));
  if (unanswered) item.append(element("p", "warning", `Not confirmed: “${unanswered.headline}” was sent, and may be what is recorded.`));
  return item;
}

function showRecorded() {
  const items = [];
  for (const each of slotsIn(story)) {
    const { headline, recorded, unanswered } = workIn(story, each);
    const isRestorable = each === slot && recorded && recorded.headline !== oneLine(headline);
    if (recorded || unanswered) items.push({ name: nameOf(each), recorded, unanswered, isRestorable });
  }
  byId("recorded").hidden = !items.length;
  drawFrom(byId("recorded").querySelector("ul"), items, (all) => all.map(recordedItem));
}

function showEarlier() {
  const { headline, earlier, recorded } = work();
  const others = earlier.filter((each) => ![oneLine(headline), recorded?.headline].includes(oneLine(each.headline)));
  const itemFor = (each) => element("li", "", element("span", "headline", each.headline), restoreButton("Restore", each));
  byId("earlier").hidden = !others.length;
  drawFrom(byId("earlier").querySelector("ul"), others, (all) => all.map(itemFor));
}

function showControls() {
  headlineForm.classList.toggle("sentences", isSentence(slot));
  headlineField.rows = isSentence(slot) ? 5 : 2;
  setText(byId("headline-label"), isSentence(slot) ? "Sentence to publish" : "Headline to publish");
  setText(byId("record"), `Record this ${kindOf(slot)}`);
  byId("record").hidden = !work().shown; // A pick names the suggestions that the editor saw.
  byId("no-versions").hidden = model.takes_instructions;
  for (const control of [byId("versions"), byId("shorten")]) {
    control.disabled = !model.takes_instructions;
    if (control.disabled) control.setAttribute("aria-describedby", "no-versions");
    else control.removeAttribute("aria-describedby");
  }
}

function show() {
  const { headline, recorded, unanswered } = work();
  const text = oneLine(headline);
  setValue(headlineField, headline);
  setText(byId("length"), lengthOf(text) + (text === recorded?.headline && !unanswered ? " · recorded" : ""));
  showControls();
  showRecorded();
  showEarlier();
  const needsCheck = text && story.fields.body.trim() && !isAsOffered();
  checkSoon(needsCheck ? { ...request(), headline: text, skip_scores: true, verify: true } : null);
  forgetStaleCopy(stateNow());
}

addView(show);
guardCopying({ stateNow, warningsAtHand, warningsNow });
headlineField.addEventListener("input", ({ target: { value } }) => {
  clearStaleStatus();
  changeWork((next) => {
    if (next.typedIn !== thisTab && isTyped(next)) keepWording(next, next);
    Object.assign(next, { headline: value, typedIn: thisTab });
  });
});
// Before there is anything to record, Enter asks for versions of what was typed.
headlineField.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  byId(work().shown ? "record" : "versions").click();
});
