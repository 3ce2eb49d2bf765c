// The stories that the browser keeps, so that a reload loses nothing. Each token sees only its own.

import { newId, upgraded } from "./story.js";

const PREFIX = "headsmith.story.";
const OPEN = "headsmith.open"; // Each tab has its own open story.
const TAB = "headsmith.tab";
const MOST_KEPT = 30;
const OTHERS_KEPT_MS = 30 * 86_400_000; // For an owner who has not come back.

const { owner } = document.body.dataset; // Empty on a server that needs no sign-in.
const signIns = new BroadcastChannel("headsmith.sign-in"); // A message is the new owner, or null.

// Storage may be full or turned off.
function attempt(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

const read = (key) => attempt(() => upgraded(JSON.parse(localStorage.getItem(PREFIX + key))), null);
const write = (story) => localStorage.setItem(PREFIX + story.key, JSON.stringify(story));
const isMine = (story) => !story.owner || story.owner === owner;

function allStories() {
  const names = attempt(() => Object.keys(localStorage), []).filter((name) => name.startsWith(PREFIX));
  return names.map((name) => read(name.slice(PREFIX.length))).filter(Boolean);
}

// The latest first.
export const keptStories = () => allStories().filter(isMine).sort((one, other) => other.saved - one.saved);

// Another tab may have stored a later revision. The stored one is behind if storage is full.
export function latestOf(story) {
  const stored = read(story.key);
  return stored && stored.revision >= story.revision ? stored : story;
}

export function lastOpenStory() {
  const key = attempt(() => sessionStorage.getItem(OPEN));
  return keptStories().find((each) => each.key === key);
}

export function noteOpen(story) {
  attempt(() => sessionStorage.setItem(OPEN, story.key));
}

// Returns whether the browser took it.
export function keep(story) {
  return attempt(() => {
    if (localStorage.getItem(PREFIX + story.key) === null) keptStories().slice(MOST_KEPT - 1).forEach(forget);
    write({ ...story, owner, saved: Date.now() });
    return true;
  }, false);
}

export function forget(story) {
  attempt(() => localStorage.removeItem(PREFIX + story.key));
}

// Whoever is signed in takes the stories that have no owner, and any desk that shows another's closes.
export function claimBrowser() {
  for (const story of allStories()) {
    if (!story.owner) attempt(() => write({ ...story, owner }));
    else if (story.owner !== owner && Date.now() - story.saved > OTHERS_KEPT_MS) forget(story);
  }
  signIns.postMessage(owner);
}

// The desk in any other tab closes too.
export function forgetAll() {
  keptStories().forEach(forget);
  signIns.postMessage(null);
}

export function followOtherTabs(onStored) {
  addEventListener("storage", onStored);
  signIns.addEventListener("message", ({ data }) => {
    if (data === owner) return;
    document.body.hidden = true;
    location.replace(data ? "/desk" : "/sign-in");
  });
  // A page that comes back from the browser's history has missed all of that.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    document.body.hidden = true;
    location.reload();
  });
}

// The id outlasts a reload. It is stored only between pages, since a duplicated tab gets a copy of what is stored.
export function takeTabId() {
  const id = attempt(() => sessionStorage.getItem(TAB)) ?? newId();
  attempt(() => sessionStorage.removeItem(TAB));
  addEventListener("pagehide", () => attempt(() => sessionStorage.setItem(TAB, id)));
  return id;
}
