// Recording the headline that the editor has settled on.

import { NoAnswer, post } from "./calls.js";
import { gravestOf } from "./findings.js";
import { headlineField, headlineForm, stateNow, warningsNow } from "./headline_form.js";
import { kindOf } from "./model.js";
import { catchUp, change, redraw, request, slot, story, thisTab, work } from "./open_story.js";
import { cancelCall, isSeeingThrough, seeThrough, waitFor } from "./status.js";
import { keepWording, newId, seenIn, takenIn, workIn } from "./story.js";
import { suggestAfresh } from "./suggesting.js";
import { forThisStory } from "./which_story.js";
import { oneLine } from "./wording.js";

const PATIENCE_MS = 60_000; // The evaluator gives up on its database sooner.

function goBack() {
  cancelCall();
  headlineField.focus();
}

// What another tab has recorded for this slot, if this pick would replace it.
function rivalPick() {
  const last = work().unanswered ?? work().recorded;
  return last?.tab && last.tab !== thisTab && last.headline !== oneLine(work().headline) ? last.headline : null;
}

function question(reason, label, allowed) {
  return { message: `Not recorded yet. ${reason}`, isFault: true, actions: { "Go back": goBack, [label]: () => record(allowed) } };
}

// The editor may have `allowed` the warnings of one `state`, and the replacing of one `rival` pick.
function record(allowed = {}) {
  if (isSeeingThrough()) return;
  const state = stateNow();
  async function checkAndSend(signal) {
    if (!oneLine(work().headline)) throw new Error(`Write a ${kindOf(slot)} first.`);
    const warnings = allowed.state === state ? [] : await warningsNow();
    signal.throwIfAborted();
    catchUp();
    redraw();
    if (state !== stateNow()) throw new Error("Not recorded, because something was changed meanwhile.");
    if (!warnings) return question("It could not be checked.", "Record it anyway", { state });
    if (warnings.length) return question(gravestOf(warnings), "Record it anyway", { state });
    const rival = rivalPick();
    if (rival && rival !== allowed.rival) return question(`Another tab has recorded “${rival}” for this slot.`, "Replace it", { state, rival });
    seeThrough("recording", "Recording…", send);
  }
  waitFor("recording", "Checking…", checkAndSend, "Cancelled. Nothing was sent.");
}

function eventNow() {
  const { article } = request();
  const source = takenIn(work()) ?? seenIn(work().shown);
  const editor_pick = {
    generation_id: source.generation_id,
    shown_suggestion_ids: source.ids,
    suggestion_id: source.suggestion?.id,
    published_headline: oneLine(work().headline),
    slot,
  };
  return { id: `desk-${newId()}`, article_id: article.id, brand: article.brand, editor_pick };
}

async function deliver(event) {
  const answer = await post("/v1/events", event, AbortSignal.timeout(PATIENCE_MS));
  if (answer.set_aside.length) throw new Error("Not recorded, because it has a character that cannot be stored.");
  if (answer.dropped) throw new Error("Not recorded, because this article has been deleted.");
}

// The pick is noted as unanswered before it leaves, since it may be stored though the page is closed.
// The editor may go on to another slot or story meanwhile.
async function send() {
  const event = eventNow();
  const changeItsWork = (edit) => change((next) => edit(workIn(next, event.editor_pick.slot)), about);
  const { basis, unanswered } = work();
  const pick = { headline: event.editor_pick.published_headline, basis, tab: thisTab };
  change((next) => {
    next.asked = request().article;
    Object.assign(workIn(next, slot), { unanswered: pick, basis: basis && { ...basis, isChosen: true } });
  });
  const about = story;
  try {
    await deliver(event);
  } catch (error) {
    if (error instanceof NoAnswer) throw new Error("Headsmith did not confirm it, so it may or may not be recorded. Record it again to be sure.", { cause: error });
    changeItsWork((its) => (its.unanswered = unanswered));
    throw error;
  }
  changeItsWork((its) => {
    if (its.recorded) keepWording(its, its.recorded);
    Object.assign(its, { recorded: pick, unanswered: null });
  });
  return { message: `Recorded: ${pick.headline}` };
}

headlineForm.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!isSeeingThrough()) forThisStory("recording", record, suggestAfresh);
});
