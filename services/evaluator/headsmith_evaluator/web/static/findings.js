// Builds the desk's DOM nodes, such as those that show a headline's warnings and evidence.

export function element(tag, className, ...content) {
  const node = Object.assign(document.createElement(tag), { className, dir: "auto" });
  node.append(...content);
  return node;
}

export function button(label, onClick) {
  const node = Object.assign(element("button", "", label), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

export const NO_LEGAL_CHECK = "No legal check ran.";

export const isLegal = ({ kind }) => kind === "WARNING_KIND_LEGAL";

export const legalRisk = ({ message }) => `Legal risk: ${message}`;

// Warnings' spans count code points, unlike JavaScript's string indices, and may overlap.
// A legal warning is not marked, because it covers the whole headline and would hide the others.
export function marked(text, warnings) {
  const spans = warnings.filter((each) => !isLegal(each));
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
