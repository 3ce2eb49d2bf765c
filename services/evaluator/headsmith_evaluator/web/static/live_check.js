// Checks the editor's headline as they type, and shows the findings under it.

import { post } from "./calls.js";
import { element, findings, marked, NO_LEGAL_CHECK } from "./findings.js";

const TYPING_PAUSE_MS = 400;

const shown = document.getElementById("checked");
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
  const { request, controller, timer } = own;
  clearTimeout(timer);
  const show = (answer) => {
    const flagged = answer.warnings.length ? [element("p", "headline", ...marked(request.headline, answer.warnings))] : [];
    shown.replaceChildren(...flagged, ...findings(answer));
    if (!answer.legal_checked) shown.append(element("p", "note", NO_LEGAL_CHECK));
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
