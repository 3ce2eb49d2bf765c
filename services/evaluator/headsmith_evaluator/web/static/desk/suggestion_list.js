// The list of suggestions, with what Headsmith said of them and of the editor's own headline.

import { byId, drawFrom, element, setText } from "./elements.js";
import { findings, limitsOfCheck, marked } from "./findings.js";
import { kindOf } from "./model.js";
import { addView, changeWork, request, slot, work } from "./open_story.js";
import { clearStaleStatus } from "./status.js";
import { isTyped, takenIn, takeSuggestion } from "./story.js";
import { lengthOf, oneLine } from "./wording.js";

const ANGLES = new Map([
  ["news", "Leads on the news"],
  ["detail", "Leads on a detail"],
  ["quote", "Leads on a quote"],
  ["consequence", "Leads on a consequence"],
]);

const list = byId("offer");

// A screen reader names a choice by its headline alone, and then reads the rest.
function choiceFor(suggestion, at) {
  const choice = byId("suggestion").content.cloneNode(true);
  const [radio, headline, about, angle] = ["input", ".headline", ".about", ".tag"].map((each) => choice.querySelector(each));
  radio.value = suggestion.id;
  radio.setAttribute("aria-labelledby", (headline.id = `headline-${at}`));
  radio.setAttribute("aria-describedby", (about.id = `about-${at}`));
  headline.append(...marked(suggestion.text, suggestion.warnings));
  Object.assign(angle, { textContent: ANGLES.get(suggestion.angle) ?? "", hidden: !ANGLES.has(suggestion.angle) });
  choice.querySelector("small").textContent = lengthOf(suggestion.text);
  about.append(...findings(suggestion));
  return choice;
}

function faultsOfOwn({ headline, warnings, kind }) {
  if (!warnings.length) return [];
  const title = element("strong", "", `The article does not bear out your ${kind}.`);
  return [title, element("p", "headline", ...marked(headline, warnings)), ...findings({ warnings, evidence: [] })];
}

function remarksOn(shown, isCurrent) {
  const kind = shown.wanted.headline ? "version" : kindOf(slot);
  const remarks = [];
  if (!shown.suggestions.length) remarks.push(`Headsmith found no ${kind} good enough to offer. Write your own below, or loosen any rules and ask again.`);
  else if (shown.shortfall) remarks.push(`Headsmith found no more good ${kind}s.`);
  if (!isCurrent) remarks.push("The article or the rules have changed since you asked.");
  if (shown.truncated) remarks.push("Headsmith read only a part of this article.");
  return [...remarks, ...limitsOfCheck(shown)].join(" ");
}

function show() {
  const { shown } = work();
  const suggestions = shown?.suggestions ?? [];
  byId("waiting").hidden = Boolean(shown);
  list.hidden = !shown;
  for (const id of ["own", "others"]) byId(id).hidden = !suggestions.length;
  drawFrom(byId("suggestions"), suggestions, (all) => all.map(choiceFor));
  if (!shown) return;

  const { headline, isShortening } = shown.wanted;
  const isCurrent = shown.request === JSON.stringify(request());
  setText(list.querySelector("legend"), headline ? `${isShortening ? "Shorter versions" : "Versions"} of “${headline}”` : "Suggestions");
  const isSameText = isCurrent || JSON.parse(shown.request).article.body === request().article.body;
  // Once the editor has typed another, its own check says what holds.
  const isReplaced = isTyped(work()) && oneLine(work().headline) !== oneLine(headline ?? "");
  drawFrom(byId("own-faults"), { headline, warnings: isSameText && !isReplaced ? shown.headline_warnings : [], kind: kindOf(slot) }, faultsOfOwn);
  setText(byId("remarks"), remarksOn(shown, isCurrent));
  byId("remarks").className = suggestions.length ? "note" : "notice";
  const id = takenIn(work())?.suggestion.id ?? "";
  for (const choice of list.querySelectorAll("input")) choice.checked = choice.value === id;
}

// Returns whether there was a suggestion to go to.
export function focusSuggestions() {
  const choice = byId("suggestions").querySelector(":checked") ?? byId("suggestions").querySelector("input");
  list.scrollIntoView({ block: "nearest" });
  choice?.focus();
  return Boolean(choice);
}

addView(show);
list.addEventListener("change", ({ target: { value } }) => {
  const suggestion = work().shown.suggestions.find(({ id }) => id === value);
  clearStaleStatus();
  changeWork((next) => takeSuggestion(next, suggestion, true));
});
