// Showing a headline's warnings and evidence. The server gives the most specific warning first.

import { element } from "./elements.js";

export const isLegal = ({ kind }) => kind === "WARNING_KIND_LEGAL";

export const legalRisk = ({ message }) => `Legal risk: ${message}`;

export function gravestOf(warnings) {
  const legal = warnings.find(isLegal);
  return legal ? legalRisk(legal) : warnings[0].message;
}

// What an answer was not checked for, in sentences.
export function limitsOfCheck({ verifier_version, legal_checked }) {
  const limits = [];
  if (!verifier_version) limits.push("No verifier ran, so only words, names, numbers and quotes were checked, and not the meaning.");
  if (!legal_checked) limits.push("No legal check ran.");
  return limits;
}

// Warnings' spans count code points, unlike JavaScript's string indices, and may overlap.
// A verifier's warning is not marked, because it covers the whole headline and would hide the others.
export function marked(text, warnings) {
  const spans = warnings.filter((each) => !isLegal(each) && each.kind !== "WARNING_KIND_UNSUPPORTED");
  const runs = [];
  [...text].forEach((character, at) => {
    const isFlagged = spans.some(({ start, end }) => start <= at && at < end);
    if (runs.at(-1)?.isFlagged === isFlagged) runs.at(-1).text += character;
    else runs.push({ isFlagged, text: character });
  });
  return runs.map((run) => (run.isFlagged ? element("mark", "", run.text) : run.text));
}

export function findings({ warnings, evidence }) {
  const messages = new Set(warnings.filter((each) => !isLegal(each)).map(({ message }) => message));
  return [
    ...warnings.filter(isLegal).map((each) => element("strong", "warning legal", legalRisk(each))),
    ...[...messages].map((message) => element("span", "warning", message)),
    ...evidence.map((sentence) => element("span", "evidence", sentence)),
  ];
}
