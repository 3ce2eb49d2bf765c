// A story, as plain data.
//
// It has the form's `fields`, the article that was last `asked` about, and `work` for each slot:
//   shown      the suggestions on the screen, with what was asked for
//   headline   the text in the field, with the `basis` that it was edited from and the tab that it was `typedIn`
//   earlier    wordings that something replaced
//   recorded   the last pick that Headsmith has stored, and `unanswered`, a later one that it may have

import { isEditOf, oneLine, phrasesIn } from "./wording.js";

export const MAIN_SLOT = "web";
export const RULES = ["max_chars", "prefix", "require", "ban"];
export const FIELDS = ["body", "brand", "article_id", "instructions", ...RULES];

const FORMAT = 2;
const BLANK_FIELDS = Object.fromEntries(FIELDS.map((name) => [name, ""]));

export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16)); // randomUUID needs HTTPS.
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

// The key is its draft id. In this form, the evaluator counts it once though its id is corrected or its brand added.
export function newStory(fields = {}) {
  const all = { ...BLANK_FIELDS, slot: MAIN_SLOT, ...fields };
  return { format: FORMAT, key: `story:${newId()}`, begun: Date.now(), revision: 0, fields: all, asked: null, work: {} };
}

const newWork = () => ({ shown: null, headline: "", basis: null, earlier: [], recorded: null, unanswered: null });

// The prefix keeps a slot's name apart from those that every object has, such as "constructor".
const SLOT_PREFIX = "slot ";
export const workIn = (story, slot) => (story.work[SLOT_PREFIX + slot] ??= newWork());
export const slotsIn = (story) => Object.keys(story.work).map((key) => key.slice(SLOT_PREFIX.length));

export const isBlank = (story) => !story.fields.body.trim() && !story.asked && !Object.values(story.work).some(({ headline }) => headline);

export function articleOf({ key, fields }) {
  return { id: fields.article_id.trim(), draft_id: key, brand: fields.brand.trim(), body: fields.body };
}

// All that a headline's findings depend on.
export function requestOf(story, slot) {
  const { max_chars, prefix, require, ban } = story.fields;
  const rules = { max_chars: Number(max_chars) || null, prefix, require: phrasesIn(require), ban: phrasesIn(ban) };
  return { article: articleOf(story), slot, rules };
}

export const seenIn = ({ generation_id, suggestions }) => ({ generation_id, ids: suggestions.map(({ id }) => id) });

export const isTyped = ({ headline, basis }) => ![basis?.suggestion.text, ""].includes(oneLine(headline));

// The suggestion that the headline is, or is an edit of. A wholly new headline has none.
export const takenIn = ({ headline, basis }) => (basis && isEditOf(headline, basis.suggestion.text) ? basis : null);

export function keepWording(work, { headline, basis = null }) {
  work.earlier = [{ headline, basis }, ...work.earlier.filter((each) => each.headline !== headline)];
}

// Typed wording is never overwritten without being kept.
export function replaceHeadline(work, { headline, basis }) {
  if (isTyped(work)) keepWording(work, work);
  Object.assign(work, { headline, basis });
}

// `isChosen` is false for a suggestion that is only filled in. With no suggestion, the field is emptied.
export function takeSuggestion(work, suggestion, isChosen) {
  const basis = suggestion ? { ...seenIn(work.shown), suggestion, isChosen } : null;
  replaceHeadline(work, { headline: suggestion?.text ?? "", basis });
}

// The first format had work for no slot beside that for the main one, though both count as one.
export function upgraded(stored) {
  if (!stored || stored.format) return stored;
  const story = { ...newStory(stored.fields), key: stored.key, asked: stored.asked, begun: stored.saved, saved: stored.saved };
  story.fields.slot ||= MAIN_SLOT;
  const lastOpen = stored.fields.slot ?? "";
  for (const slot of new Set([...slotsIn(stored).filter((each) => each !== lastOpen), lastOpen])) {
    const { shown, headline, basis, earlier, recorded } = workIn(stored, slot);
    const work = workIn(story, slot || MAIN_SLOT);
    work.shown = shown ? { ...shown, wanted: {}, headline_warnings: [] } : work.shown;
    work.earlier.push(...earlier);
    if (headline) replaceHeadline(work, { headline, basis });
    if (!recorded) continue;
    // Of two picks for the main slot, it is not known which came last.
    if (work.recorded) work.unanswered = { headline: recorded };
    else work.recorded = { headline: recorded, basis };
  }
  return story;
}
