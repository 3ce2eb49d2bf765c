// Tells the editor what another tab has changed in the open story, and lets them undo it.

import { byId, setText } from "./elements.js";
import { nameOf } from "./model.js";
import { addView, catchUp, change, redraw, story, thisTab, watchOtherTabs } from "./open_story.js";
import { followOtherTabs } from "./storage.js";
import { FIELDS, isTyped, slotsIn, workIn } from "./story.js";
import { relistStories } from "./which_story.js";

const FIELD_NAMES = { body: "the article", brand: "the brand", article_id: "the id", instructions: "the instructions" };
const inWords = new Intl.ListFormat("en-GB");

const noNews = () => ({ key: story.key, fields: new Map(), remarks: new Map() });
let news = noNews(); // For each field that was changed, it has this tab's value and the other's.

function note(before) {
  for (const name of FIELDS) {
    if (before.fields[name] === story.fields[name]) continue;
    const mine = news.fields.get(name)?.mine ?? before.fields[name];
    news.fields.set(name, { mine, theirs: story.fields[name] });
  }
  for (const slot of slotsIn(story)) {
    const [was, now] = [workIn(before, slot), workIn(story, slot)];
    if (isTyped(was) && was.typedIn === thisTab && now.headline !== was.headline) {
      news.remarks.set(`typed ${slot}`, `${nameOf(slot)}: another tab changed what you typed, which is kept under “Your earlier wording”.`);
    }
    if (now.recorded && now.recorded.headline !== was.recorded?.headline) {
      news.remarks.set(`recorded ${slot}`, `${nameOf(slot)}: another tab recorded “${now.recorded.headline}”.`);
    }
  }
}

function show() {
  if (news.key !== story.key) news = noNews();
  for (const [name, { mine, theirs }] of news.fields) {
    if (story.fields[name] !== theirs || mine === theirs) news.fields.delete(name); // The editor has moved on.
  }
  const changed = new Set([...news.fields.keys()].map((name) => FIELD_NAMES[name] ?? "the rules"));
  const remarks = [...news.remarks.values()];
  if (changed.size) remarks.unshift(`Another tab changed ${inWords.format(changed)}.`);
  byId("other-tab").hidden = !remarks.length;
  setText(byId("other-tab").firstElementChild, remarks.join(" "));
  byId("undo-other-tab").hidden = !changed.size;
}

addView(show);
watchOtherTabs(note);
followOtherTabs(() => {
  catchUp();
  relistStories();
  redraw();
});
byId("undo-other-tab").addEventListener("click", () => {
  change((next) => news.fields.forEach(({ mine }, name) => (next.fields[name] = mine)));
});
byId("accept-other-tab").addEventListener("click", () => {
  news = noNews();
  redraw();
});
