// Asking for suggestions: new ones, others, or versions of the editor's own.
//
// What is `wanted` beyond the form is the editor's `headline`, whether it `isShortening`, and to what `length`.

import { articleForm } from "./article_form.js";
import { post } from "./calls.js";
import { byId } from "./elements.js";
import { gravestOf } from "./findings.js";
import { headlineField } from "./headline_form.js";
import { kindOf, model } from "./model.js";
import { change, changeWork, request, slot, story, work } from "./open_story.js";
import { ask, waitFor } from "./status.js";
import { isTyped, keepWording, takeSuggestion, workIn } from "./story.js";
import { focusSuggestions } from "./suggestion_list.js";
import { forThisStory } from "./which_story.js";
import { charactersIn, lengthOf, oneLine } from "./wording.js";

const MAX_AVOIDED = 64;

// Shows the answer and returns it, unless others were asked for and there are none.
async function generate(wanted, avoid, signal) {
  const asked = request();
  const limits = [asked.rules.max_chars, wanted.length].filter(Boolean);
  const rules = { ...asked.rules, avoid, max_chars: limits.length ? Math.min(...limits) : null };
  const instructions = model.takes_instructions ? story.fields.instructions : "";
  const answer = await post("/desk/generate", { ...asked, rules, instructions, headline: wanted.headline }, signal);
  if (avoid.length && !answer.suggestions.length) return null;
  change((next) => {
    next.asked = asked.article;
    const its = workIn(next, slot);
    its.shown = { ...answer, wanted, avoid, request: JSON.stringify(asked) };
    if (!wanted.headline && !isTyped(its) && !its.basis?.isChosen) takeSuggestion(its, answer.suggestions[0], false);
  });
  return answer;
}

function suggest(place, wanted, avoid = []) {
  const [focused, typed] = [document.activeElement, work().headline];
  waitFor(place, wanted.headline ? "Writing versions…" : `Writing ${kindOf(slot)}s…`, async (signal) => {
    if (!(await generate(wanted, avoid, signal))) return { message: "Headsmith found no others." };
    // An editor who has gone on typing keeps the cursor.
    const active = document.activeElement;
    const isInHeadline = active === headlineField && (active !== focused || work().headline !== typed);
    if (isInHeadline || work().shown.request !== JSON.stringify(request())) return;
    if (!focusSuggestions()) headlineField.focus();
  });
}

// Only the server knows a slot's limit. If the headline is over that or the rules', they are enough to shorten it.
async function lengthFor(headline, signal) {
  const { warnings } = await post("/desk/check", { ...request(), headline, skip_scores: true }, signal);
  const isTooLong = warnings.some(({ kind, start, end }) => kind === "WARNING_KIND_LENGTH" && start < end);
  return isTooLong ? null : Math.max(1, Math.floor((2 * charactersIn(headline)) / 3));
}

// The best version goes into the field, unless it has a warning or the editor has gone on typing.
function shorten(headline) {
  waitFor("revising", "Shortening…", async (signal) => {
    const length = await lengthFor(headline, signal);
    const { suggestions, headline_warnings } = await generate({ headline, isShortening: true, length }, [], signal);
    const best = suggestions.find(({ warnings }) => !warnings.length);
    const remarks = [];
    if (best && oneLine(work().headline) === headline) {
      changeWork((next) => {
        keepWording(next, next);
        takeSuggestion(next, best, true);
      });
      remarks.push(`Shortened ${length ? "by a third or more" : "to fit"}, from ${charactersIn(headline)} to ${lengthOf(best.text)}.`);
    } else if (suggestions.length) {
      remarks.push(`Your wording is unchanged. The shorter versions above ${best ? "are of what it was" : "all have warnings"}.`);
    } else {
      remarks.push("Headsmith found no shorter version good enough to offer.");
    }
    if (headline_warnings.length) remarks.push(`The article does not bear out what you wrote. ${gravestOf(headline_warnings)}`);
    return { message: remarks.join(" "), isFault: !best || headline_warnings.length > 0 };
  });
}

export const suggestAfresh = () => suggest("suggesting", {});

function onOwnHeadline(id, task) {
  const run = () => task(oneLine(work().headline));
  byId(id).addEventListener("click", () => {
    if (!oneLine(work().headline)) {
      ask("revising", `Write or choose a ${kindOf(slot)} first.`);
      headlineField.focus();
    } else if (articleForm.reportValidity()) {
      forThisStory("revising", run, () => (oneLine(work().headline) ? run() : suggestAfresh()));
    }
  });
}

function showOthers() {
  const { wanted, avoid, suggestions } = work().shown;
  suggest("showing", wanted, [...avoid, ...suggestions.map(({ text }) => text)].slice(-MAX_AVOIDED));
}

onOwnHeadline("versions", (headline) => suggest("revising", { headline }));
onOwnHeadline("shorten", shorten);
articleForm.addEventListener("submit", (event) => {
  event.preventDefault();
  forThisStory("suggesting", suggestAfresh, suggestAfresh);
});
byId("more").addEventListener("click", () => {
  if (articleForm.reportValidity()) forThisStory("showing", showOthers, suggestAfresh);
});
