// Choosing the open story, and asking which one the editor means when that is in doubt.

import { articleForm } from "./article_form.js";
import { byId, drawFrom, setValue } from "./elements.js";
import { addView, change, isKept, open, slot, story } from "./open_story.js";
import { isForAnotherBrand, seemsAnotherArticle, splitOff } from "./pasting.js";
import { ask } from "./status.js";
import { keptStories } from "./storage.js";
import { articleOf, isBlank, newStory } from "./story.js";
import { oneLine } from "./wording.js";

const ANOTHER_ARTICLE = "The text or the id is not what it was. Is this another article?";

let listed = { openKey: null, others: [] }; // Reading every story at each key would be slow.

function entryOf({ key, begun, fields }) {
  const title = [fields.brand, fields.article_id, oneLine(fields.body.slice(0, 60))].filter(Boolean).join(" · ");
  return { key, begun, title: title || "A new article" };
}

export function relistStories() {
  const others = keptStories().filter((each) => each.key !== story.key && !isBlank(each));
  listed = { openKey: story.key, others: others.map(entryOf) };
}

function show() {
  if (listed.openKey !== story.key) relistStories();
  // Opening a story leaves the order alone, so that the arrow keys can walk through the list.
  const entries = [entryOf(story), ...listed.others].sort((one, other) => other.begun - one.begun);
  drawFrom(byId("stories"), entries, (all) => all.map(({ key, title }) => new Option(title, key)));
  setValue(byId("stories"), story.key);
  byId("unsaved").hidden = isKept;
}

function openAsAnother() {
  const next = change(splitOff);
  next.fields.slot = slot;
  open(next);
}

function keepAsTheSame() {
  change((next) => (next.asked = { ...articleOf(next), brand: next.asked.brand }));
}

// Nothing is asked or recorded for a story that may have been pasted over.
// `task` runs if it is the same story, and `forAnother` in the new one if it is not.
export function forThisStory(place, task, forAnother) {
  const asAnother = () => {
    openAsAnother();
    forAnother();
  };
  if (seemsAnotherArticle(story)) {
    const asTheSame = () => {
      keepAsTheSame();
      forThisStory(place, task, forAnother);
    };
    ask(place, ANOTHER_ARTICLE, { "Yes, another article": asAnother, "No, the same one": asTheSame });
  } else if (isForAnotherBrand(story)) {
    const { brand } = story.asked;
    const withItsBrand = () => {
      change((next) => (next.fields.brand = brand));
      task();
    };
    const question = `This story counts as an article of ${brand}. With the brand changed, it would count as a second one.`;
    ask(place, question, { "Make it a second article": asAnother, [`Keep ${brand}`]: withItsBrand });
  } else {
    task();
  }
}

function startNew() {
  const { body } = articleForm.elements;
  const asAnother = () => {
    openAsAnother();
    body.focus();
  };
  const openBlank = () => {
    open(newStory({ brand: story.fields.brand, slot }));
    body.focus();
  };
  const asTheSame = () => {
    keepAsTheSame();
    openBlank();
  };
  if (!seemsAnotherArticle(story)) openBlank();
  else if (!body.value.trim()) asAnother();
  else ask("switching", ANOTHER_ARTICLE, { "Yes, another article": asAnother, "No, the same one": asTheSame });
}

addView(show);
byId("new").addEventListener("click", startNew);
byId("stories").addEventListener("change", ({ target }) => {
  open(keptStories().find(({ key }) => key === target.value) ?? story);
});
