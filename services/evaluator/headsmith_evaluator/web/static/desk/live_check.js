// Checks the editor's headline as they type, and shows the findings under it.

import { post } from "./calls.js";
import { byId, element } from "./elements.js";
import { findings, limitsOfCheck, marked } from "./findings.js";

const TYPING_PAUSE_MS = 400;

const shown = byId("checked");
let check = null; // Its request, its controller, its timer, its `warnings` once it is sent, and its `answer`.

// A request of null shows nothing.
export function checkSoon(request) {
  if (request && JSON.stringify(request) === JSON.stringify(check?.request)) return;
  clearTimeout(check?.timer);
  check?.controller.abort();
  check = request && { request, controller: new AbortController(), timer: setTimeout(checkNow, TYPING_PAUSE_MS) };
  shown.replaceChildren(...(request ? [element("p", "note", "Checking…")] : []));
}

// Null until the headline as it stands has been checked.
export const warningsFound = () => check?.answer?.warnings ?? null;

// Resolves to the headline's warnings, or to null if it could not be checked.
export function checkNow() {
  const own = check;
  if (!own) return null; // There is no article to check it against.
  const { request, controller, timer } = own;
  clearTimeout(timer);
  const show = (answer) => {
    const flagged = answer.warnings.length ? [element("p", "headline", ...marked(request.headline, answer.warnings))] : [];
    shown.replaceChildren(...flagged, ...findings(answer));
    const remarks = [...(answer.warnings.length ? [] : ["Nothing was flagged."]), ...limitsOfCheck(answer)];
    if (remarks.length) shown.append(element("p", "note", remarks.join(" ")));
    own.answer = answer;
    return answer.warnings;
  };
  const fail = (error) => {
    own.warnings = null; // So that it is tried again.
    if (own === check) shown.replaceChildren(element("p", "warning", `Not checked. ${error.message}`));
    return null;
  };
  return (own.warnings ??= post("/desk/check", request, controller.signal).then(show, fail));
}
