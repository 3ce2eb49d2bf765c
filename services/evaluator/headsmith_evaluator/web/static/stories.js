// The desk's articles, which the browser keeps so that a reload loses nothing.
//
// A story has the form's `fields`, the article that was last `asked` about, and `work` for each slot:
// the suggestions `shown`, the `headline`, the `basis` that it was edited from, and `earlier` wordings.

const PREFIX = "headsmith.story.";
const OPEN = "headsmith.open"; // Each tab has its own open story.
const MOST_KEPT = 30;
const signOuts = new BroadcastChannel("headsmith.sign-out");

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16)); // randomUUID needs HTTPS.
  return `desk-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export const newStory = (fields = {}) => ({ key: newId(), fields, asked: null, work: {} });

// Storage may be full or turned off.
function attempt(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

// The latest first.
export function keptStories() {
  const keys = attempt(() => Object.keys(localStorage), []).filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => JSON.parse(localStorage.getItem(key))).sort((one, other) => other.saved - one.saved);
}

export function lastOpenStory() {
  const key = attempt(() => sessionStorage.getItem(OPEN));
  return keptStories().find((each) => each.key === key);
}

// Returns whether the browser took it.
export function keep(story) {
  return attempt(() => {
    if (localStorage.getItem(PREFIX + story.key) === null) keptStories().slice(MOST_KEPT - 1).forEach(forget);
    sessionStorage.setItem(OPEN, story.key);
    localStorage.setItem(PREFIX + story.key, JSON.stringify({ ...story, saved: Date.now() }));
    return true;
  }, false);
}

export function forget(story) {
  attempt(() => localStorage.removeItem(PREFIX + story.key));
}

// The desk in any other tab closes too.
export function forgetAll() {
  attempt(() => localStorage.clear());
  signOuts.postMessage(null);
}

export function onChangeInAnotherTab(listener) {
  addEventListener("storage", ({ key, newValue }) => key?.startsWith(PREFIX) && newValue && listener(JSON.parse(newValue)));
  signOuts.addEventListener("message", () => location.assign("/sign-in"));
}
