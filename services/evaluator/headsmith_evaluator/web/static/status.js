// The desk's one message, which stands beside the button that it is about, and the call behind it.

import { button } from "./findings.js";

let call = null; // The AbortController of the call that the editor is waiting for.

function clear() {
  for (const place of document.querySelectorAll(".status")) {
    Object.assign(place.firstElementChild, { textContent: "", className: "" });
    place.querySelectorAll("button").forEach((each) => each.remove());
  }
}

export function clearStaleStatus() {
  if (!call) clear();
}

// `actions` has a function for each button's label.
export function showStatus(id, message, { isFault = false, actions = {} } = {}) {
  clear();
  const place = document.getElementById(id);
  Object.assign(place.firstElementChild, { textContent: message, className: isFault ? "notice" : "" });
  place.append(...Object.entries(actions).map(([label, act]) => button(label, act)));
  place.scrollIntoView({ block: "nearest" });
}

export function cancelCall() {
  call?.abort();
  call = null;
  clear();
}

// A new call takes the place of the last. The task may resolve to a status to end with.
export async function waitFor(id, message, task) {
  cancelCall();
  const own = (call = new AbortController());
  const cancel = () => {
    cancelCall();
    showStatus(id, "Cancelled.");
  };
  showStatus(id, message, { actions: { Cancel: cancel } });
  const ending = await task(own.signal).catch((error) => ({ message: error.message, isFault: true }));
  if (own.signal.aborted) return;
  call = null;
  if (ending) showStatus(id, ending.message, ending);
  else clear();
}
