// The desk page, where an editor gets suggestions and records a pick.
// Whatever comes from an article or a model is set as text, never as HTML.

import { post } from "./calls.js";
import { forgetStaleCopy, guardCopying } from "./copying.js";
import { button, element, findings, isLegal, legalRisk, marked, NO_LEGAL_CHECK } from "./findings.js";
import { checkNow, checkSoon, warningsFound } from "./live_check.js";
import { cancelCall, clearStaleStatus, showStatus, waitFor } from "./status.js";
import { forget, keep, keptStories, lastOpenStory, newId, newStory, onChangeInAnotherTab } from "./stories.js";
import { isEditOf, isSameArticle, lengthOf, oneLine, phrasesIn } from "./wording.js";

const RULES = ["max_chars", "prefix", "require", "ban"];
const FIELDS = ["body", "brand", "article_id", "slot", ...RULES];
const MAX_AVOIDED = 64;
const RETRY_MS = 2000;

const byId = (id) => document.getElementById(id);
const [articleForm, pick] = ["article", "pick"].map(byId);
const { headline } = pick.elements;

let story = lastOpenStory() ?? newStory();

// The open story

const work = () => (story.work[`slot ${story.fields.slot}`] ??= { shown: null, headline: "", basis: null, earlier: [] });

function request() {
  const { body, brand, article_id, slot, max_chars, prefix, require, ban } = story.fields;
  return {
    article: { id: article_id.trim(), draft_id: story.key, brand: brand.trim(), body },
    slot,
    rules: { max_chars: Number(max_chars) || null, prefix, require: phrasesIn(require), ban: phrasesIn(ban) },
  };
}

// A pick counts for the id and the brand that its suggestions were asked for, if they had any.
const isForThisStory = (seen) => ["", request().article.id].includes(seen.article_id) && ["", request().article.brand].includes(seen.brand);
const seenIn = ({ generation_id, article_id, brand, suggestions }) => ({ generation_id, article_id, brand, ids: suggestions.map(({ id }) => id) });
const isTyped = () => ![work().basis?.suggestion.text, ""].includes(oneLine(work().headline));

// The suggestion that the headline is, or is an edit of. A wholly new headline has none.
function taken() {
  const { basis, headline: text } = work();
  return basis && isForThisStory(basis) && isEditOf(text, basis.suggestion.text) ? basis : null;
}

// A suggestion came with its findings, which hold until the article or the rules change.
function isAsOffered() {
  const { basis, shown } = work();
  return !isTyped() && basis?.generation_id === shown.generation_id && shown.request === JSON.stringify(request());
}

// All that a check's answer depends on.
const stateNow = () => JSON.stringify([request(), work().headline]);
const warningsAtHand = () => (isAsOffered() ? work().basis.suggestion.warnings : warningsFound());
const warningsNow = async () => warningsAtHand() ?? checkNow();

function seemsAnotherArticle() {
  const [was, now] = [story.asked, request().article];
  return was && !(["", now.id].includes(was.id) && isSameArticle(now.body, was.body));
}

function save() {
  byId("unsaved").hidden = keep(story);
}

function open(next) {
  cancelCall();
  if (next.key !== story.key && !story.fields.body.trim() && !story.asked) forget(story);
  story = next;
  for (const name of FIELDS) articleForm.elements[name].value = story.fields[name] ??= "";
  offerSlots([story.fields.slot]);
  byId("rules").open ||= RULES.some((name) => story.fields[name]);
  showStories();
  showWork();
}

// The form's text becomes a new story, and the old one gets back the text that it was asked with.
function splitOff() {
  const { id, body } = story.asked;
  const next = newStory({ ...story.fields, article_id: request().article.id === id ? "" : story.fields.article_id });
  Object.assign(story.fields, { body, article_id: id });
  save();
  open(next);
}

// What is on the screen

function showStories() {
  const titleOf = ({ fields }) => [fields.brand, fields.article_id, oneLine(fields.body.slice(0, 60))].filter(Boolean).join(" · ");
  const others = keptStories().filter(({ key, fields, asked }) => key !== story.key && (fields.body || asked));
  byId("stories").replaceChildren(...[story, ...others].map((each) => new Option(titleOf(each) || "A new article", each.key)));
}

function offerSlots(names) {
  const { slot } = articleForm.elements;
  const offered = [...slot.options].map(({ value }) => value);
  slot.append(...names.filter((name) => !offered.includes(name)).map((name) => new Option(name, name)));
  slot.value = story.fields.slot;
  byId("slots").hidden = slot.options.length < 2;
}

function choiceFor(suggestion) {
  const choice = byId("suggestion").content.cloneNode(true);
  choice.querySelector("input").value = suggestion.id;
  choice.querySelector(".headline").append(...marked(suggestion.text, suggestion.warnings));
  choice.querySelector("small").textContent = lengthOf(suggestion.text);
  choice.querySelector(".findings").append(...findings(suggestion));
  return choice;
}

function remarksOn({ suggestions, shortfall, unverified, truncated, legal_checked }) {
  if (!suggestions.length) return "Headsmith found no headline good enough to offer. Write your own below, or loosen any rules and ask again.";
  const remarks = [
    shortfall && "Headsmith found no more good headlines.",
    !legal_checked && NO_LEGAL_CHECK,
    unverified && "Only words, names, numbers and quotes were checked.",
    truncated && "Headsmith read only a part of this article.",
  ];
  return remarks.filter(Boolean).join(" ");
}

function showWork() {
  const { shown } = work();
  byId("waiting").hidden = Boolean(shown);
  pick.hidden = !shown;
  byId("suggestions").replaceChildren(...(shown?.suggestions ?? []).map(choiceFor));
  byId("remarks").textContent = shown ? remarksOn(shown) : "";
  const isEmpty = !shown?.suggestions.length;
  byId("remarks").className = isEmpty ? "notice" : "note";
  for (const id of ["own", "others"]) byId(id).hidden = isEmpty;
  showHeadline();
}

function showHeadline() {
  const { headline: text, earlier, shown } = work();
  if (headline.value !== text) headline.value = text;
  byId("length").textContent = lengthOf(oneLine(text)) + (oneLine(text) === work().recorded ? " · recorded" : "");
  const id = taken()?.suggestion.id ?? "";
  for (const choice of pick.querySelectorAll("[name=choice]")) choice.checked = choice.value === id;
  const itemFor = (each) => element("li", "", element("span", "headline", each.headline), button("Restore", () => restore(each)));
  byId("earlier").hidden = !earlier.length;
  byId("earlier").querySelector("ul").replaceChildren(...earlier.map(itemFor));
  const needsCheck = shown && oneLine(text) && !isAsOffered();
  checkSoon(needsCheck ? { ...request(), headline: oneLine(text), skip_scores: true, verify: true } : null);
  forgetStaleCopy(stateNow());
}

// The headline

// Typed wording is never overwritten without being kept.
function replaceHeadline(text, basis) {
  const now = work();
  const kept = isTyped() ? [{ headline: now.headline, basis: now.basis }] : [];
  const earlier = [...kept, ...now.earlier.filter((each) => each.headline !== now.headline)];
  Object.assign(now, { headline: text, basis, earlier: earlier.filter((each) => each.headline !== text) });
}

// `isChosen` is false for the first suggestion, which is only filled in.
function choose(id, isChosen = false) {
  const suggestion = work().shown.suggestions.find((each) => each.id === id);
  replaceHeadline(suggestion?.text ?? "", suggestion ? { ...seenIn(work().shown), suggestion, isChosen } : null);
}

function restore({ headline: text, basis }) {
  replaceHeadline(text, basis);
  edited();
  headline.focus();
}

function edited() {
  clearStaleStatus();
  save();
  showHeadline();
}

// Calls

// Nothing is asked or recorded for a story that may have been pasted over.
function forThisArticle(place, task) {
  if (!seemsAnotherArticle()) return task();
  const actions = {
    "Yes, another article": () => {
      splitOff();
      suggest("suggesting", []);
    },
    "No, the same one": () => {
      story.asked = request().article;
      task();
    },
  };
  cancelCall();
  showStatus(place, "The text or the id is not what it was. Is this another article?", { isFault: true, actions });
}

function suggest(place, avoid) {
  const asked = request();
  save();
  waitFor(place, "Writing headlines…", async (signal) => {
    const answer = await post("/desk/generate", { ...asked, rules: { ...asked.rules, avoid } }, signal);
    if (avoid.length && !answer.suggestions.length) return { message: "Headsmith found no others." };
    story.asked = asked.article;
    work().shown = { ...answer, avoid, brand: asked.article.brand, request: JSON.stringify(asked) };
    if (!isTyped() && !work().basis?.isChosen) choose(answer.suggestions[0]?.id);
    save();
    showStories();
    showWork();
    // An editor who has gone on typing keeps the cursor.
    const isTyping = document.activeElement === headline || work().shown.request !== JSON.stringify(request());
    if (isTyping) return;
    if (answer.suggestions.length) (pick.querySelector(":checked") ?? pick.querySelector("[name=choice]")).focus();
    else headline.focus();
  });
}

function gravestOf(warnings) {
  const legal = warnings.find(isLegal);
  return legal ? legalRisk(legal) : warnings[0].message;
}

function goBack() {
  cancelCall();
  headline.focus();
}

function record({ despiteWarnings = false } = {}) {
  const state = stateNow();
  waitFor("recording", "Checking and recording…", async (signal) => {
    if (!oneLine(work().headline)) throw new Error("Write a headline first.");
    if (!isForThisStory(work().shown)) throw new Error("These suggestions are for another id or brand. Ask for new ones first.");
    const warnings = despiteWarnings ? [] : await warningsNow();
    signal.throwIfAborted();
    if (state !== stateNow()) throw new Error("Not recorded, because you made a change meanwhile.");
    if (warnings?.length === 0) return { message: `Recorded: ${await sendPick(signal)}` };
    const actions = { "Go back": goBack, "Record it anyway": () => record({ despiteWarnings: true }) };
    return { message: `Not recorded yet. ${warnings ? gravestOf(warnings) : "It could not be checked."}`, isFault: true, actions };
  });
}

async function sendPick(signal) {
  const { article, slot } = request();
  const source = taken() ?? seenIn(work().shown);
  const editor_pick = {
    generation_id: source.generation_id,
    shown_suggestion_ids: source.ids,
    suggestion_id: source.suggestion?.id,
    published_headline: oneLine(work().headline),
    slot,
  };
  const answer = await post("/v1/events", { id: newId(), article_id: article.id, brand: article.brand, editor_pick }, signal);
  if (answer.set_aside.length) throw new Error("Not recorded, because it has a character that cannot be stored.");
  if (answer.dropped) throw new Error("Not recorded, because this article has been deleted.");
  story.asked = article;
  work().recorded = editor_pick.published_headline;
  save();
  showHeadline();
  return editor_pick.published_headline;
}

// The model may still be loading, so this asks until it is answered.
async function offerSlotsAndBrands() {
  const model = await post("/desk/model", {}).catch(() => null);
  if (!model) return setTimeout(offerSlotsAndBrands, RETRY_MS);
  offerSlots(model.slots);
  byId("brands").replaceChildren(...model.brands.map((name) => new Option(name, name)));
}

// Events

function onSubmit(form, place, task) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    forThisArticle(place, task);
  });
}

onSubmit(articleForm, "suggesting", () => suggest("suggesting", []));
onSubmit(pick, "recording", record);
byId("more").addEventListener("click", () => {
  const { avoid, suggestions } = work().shown;
  forThisArticle("showing", () => suggest("showing", [...avoid, ...suggestions.map(({ text }) => text)].slice(-MAX_AVOIDED)));
});
byId("new").addEventListener("click", () => {
  if (seemsAnotherArticle()) splitOff();
  else open(newStory({ brand: story.fields.brand, slot: story.fields.slot }));
  save();
  articleForm.elements.body.focus();
});
byId("stories").addEventListener("change", ({ target }) => {
  open(keptStories().find(({ key }) => key === target.value) ?? story);
  save();
});
articleForm.addEventListener("input", ({ target }) => {
  story.fields[target.name] = target.value;
  if (target.name === "slot") open(story);
  edited();
});
articleForm.addEventListener("change", showStories);
articleForm.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) articleForm.requestSubmit();
});
pick.addEventListener("change", ({ target }) => {
  if (target.name !== "choice") return;
  choose(target.value, true);
  edited();
});
headline.addEventListener("input", () => {
  work().headline = headline.value;
  edited();
});
headline.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  pick.requestSubmit();
});
guardCopying({ stateNow, warningsAtHand, warningsNow });
onChangeInAnotherTab((changed) => (changed.key === story.key ? open(changed) : showStories()));
open(story);
// The form is hidden until now, because opening the story would overwrite anything typed in it.
byId("desk").hidden = false;
articleForm.elements.body.focus();
offerSlotsAndBrands();
