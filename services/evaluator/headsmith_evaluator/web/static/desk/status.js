// The desk's message, which stands beside the button that it is about, and the call behind it.

import { button, byId } from "./elements.js";

let call = null; // The AbortController of the call that the editor is waiting for.
let heldPlace = null; // The place of a call that cannot be cancelled, whose message stays until it ends.

// `actions` has a function for each button's label.
function say(place, { message, isFault = false, actions = {} }) {
  const hadFocus = place.contains(document.activeElement);
  Object.assign(place.firstElementChild, { textContent: message, className: isFault ? "notice" : "" });
  place.querySelectorAll("button").forEach((each) => each.remove());
  place.append(...Object.entries(actions).map(([label, act]) => button(label, act)));
  if (hadFocus) place.focus({ preventScroll: true }); // Or the keyboard would lose its place with the button.
}

function clear() {
  for (const place of document.querySelectorAll(".status")) {
    if (place.id !== heldPlace) say(place, { message: "" });
  }
}

export function clearStaleStatus() {
  if (!call) clear();
}

export function showStatus(id, status) {
  clear();
  say(byId(id), status);
  byId(id).scrollIntoView({ block: "nearest" });
}

export function cancelCall() {
  call?.abort();
  call = null;
  clear();
}

export function ask(id, message, actions) {
  cancelCall();
  showStatus(id, { message, isFault: true, actions });
}

const asFault = (error) => ({ message: error.message, isFault: true });

// A new call takes the place of the last. The task may resolve to a status to end with.
export async function waitFor(id, message, task, cancelled = "Cancelled.") {
  cancelCall();
  const own = (call = new AbortController());
  const cancel = () => {
    cancelCall();
    showStatus(id, { message: cancelled });
  };
  showStatus(id, { message, actions: { Cancel: cancel } });
  const ending = await task(own.signal).catch(asFault);
  if (own.signal.aborted) return;
  call = null;
  if (ending) showStatus(id, ending);
  else clear();
}

export const isSeeingThrough = () => heldPlace !== null;

// For a call that cannot be taken back. It offers no Cancel, and its ending is shown whatever is done meanwhile.
export async function seeThrough(id, message, task) {
  cancelCall();
  showStatus(id, { message });
  heldPlace = id;
  const ending = await task().catch(asFault);
  heldPlace = null;
  say(byId(id), ending);
  byId(id).scrollIntoView({ block: "nearest" });
}
