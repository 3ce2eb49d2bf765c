// The story and the slot that this tab has open. Every change to a story goes through here.

import { noteDoubt } from "./pasting.js";
import { cancelCall } from "./status.js";
import { forget, keep, lastOpenStory, latestOf, noteOpen, takeTabId } from "./storage.js";
import { isBlank, newStory, requestOf, workIn } from "./story.js";

export const thisTab = takeTabId();
export let story = lastOpenStory() ?? newStory();
export let slot = story.fields.slot; // Two tabs may fill two slots of one story.
export let isKept = true;

export const work = () => workIn(story, slot);
export const request = () => requestOf(story, slot);

const views = [];
const watchers = [];

// A view shows its part of the story as that now stands, whatever has changed.
export const addView = (view) => views.push(view);
export const redraw = () => views.forEach((view) => view());

// The watcher gets the story as it was before another tab changed it.
export const watchOtherTabs = (watcher) => watchers.push(watcher);

export function catchUp() {
  const before = story;
  story = latestOf(story);
  watchers.forEach((watcher) => watcher(before));
}

// The edit is made to the latest revision, so it leaves alone whatever else another tab has changed.
// An answer that comes late names the story that it is `about`, which may no longer be open.
export function change(edit, about = story) {
  const isOpen = about.key === story.key;
  if (isOpen) catchUp();
  const previous = isOpen ? story : latestOf(about);
  const next = structuredClone(previous);
  const result = edit(next);
  noteDoubt(next, previous);
  next.revision += 1;
  isKept = keep(next);
  if (isOpen) {
    story = next;
    noteOpen(story);
  }
  redraw();
  return result;
}

export const changeWork = (edit) => change((next) => edit(workIn(next, slot)));

export function open(next) {
  cancelCall();
  if (isBlank(latestOf(story))) forget(story);
  story = next;
  openSlot(next.fields.slot);
}

export function openSlot(name) {
  cancelCall();
  slot = name;
  change((next) => (next.fields.slot = name));
}
