// Holds back the copying of a headline until it is checked, and asks if it is a legal risk.
// It has a message of its own, so that copying never cancels a recording that is under way.

import { button, byId } from "./elements.js";
import { isLegal, legalRisk } from "./findings.js";

const field = byId("pick").elements.headline;
const place = byId("copying");

let held = null; // The last copy that was held back: the `state` that it is of, and whether it `isAllowed` now.

function say(message, className = "", ...buttons) {
  Object.assign(place.firstElementChild, { textContent: message, className });
  place.querySelectorAll("button").forEach((each) => each.remove());
  place.append(...buttons);
  if (message) place.scrollIntoView({ block: "nearest" });
}

// What was said or allowed holds only for the headline and the article that it was about.
export function forgetStaleCopy(state) {
  if (!held || held.state === state) return;
  held = null;
  say("");
}

function goBack() {
  say("");
  field.focus();
}

// navigator.clipboard needs HTTPS. A browser may refuse execCommand long after the key was pressed.
function release(command, isStillSelected) {
  held.isAllowed = true;
  if (isStillSelected && document.execCommand(command)) say("Copied.");
  else say("Not copied yet. You can copy it now.", "notice");
}

// `warningsAtHand` gives null while a check is due or under way, and `warningsNow` waits for it.
export function guardCopying({ stateNow, warningsAtHand, warningsNow }) {
  async function onCopy(event) {
    const { selectionStart: start, selectionEnd: end } = field;
    const isMostOfIt = 2 * field.value.slice(start, end).trim().length > field.value.trim().length;
    if (!isMostOfIt || held?.isAllowed) return;
    const known = warningsAtHand();
    if (known && !known.some(isLegal)) return;

    event.preventDefault();
    const own = (held = { state: stateNow(), isAllowed: false });
    say("Checking before it is copied…");
    const warnings = await warningsNow();
    if (held !== own) return;
    const legal = warnings?.find(isLegal);
    if (warnings && !legal) {
      release(event.type, document.activeElement === field && field.selectionStart === start && field.selectionEnd === end);
      return;
    }
    const anyway = button("Copy it anyway", () => {
      field.focus();
      field.setSelectionRange(start, end);
      release(event.type, true);
    });
    say(`Not copied yet. ${legal ? legalRisk(legal) : "It could not be checked."}`, "notice", button("Go back", goBack), anyway);
  }
  field.addEventListener("copy", onCopy);
  field.addEventListener("cut", onCopy);
}
