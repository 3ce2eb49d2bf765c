// What the server's model offers: its slots, its brands, and whether it can be told what to write.

import { post } from "./calls.js";

const RETRY_MS = 2000;
const SLOT_NAMES = new Map([
  ["web", "Web headline"],
  ["seo", "SEO title"],
  ["push", "Push alert"],
  ["social", "Social post"],
  ["newsletter", "Newsletter subject"],
  ["standfirst", "Standfirst"],
  ["description", "Meta description"],
]);

// Until it is known, nothing is turned off, since the server refuses what it cannot do.
export let model = { slots: [], sentence_slots: [], brands: [], takes_instructions: true };

export const nameOf = (slot) => SLOT_NAMES.get(slot) ?? slot;
export const isSentence = (slot) => model.sentence_slots.includes(slot);
export const kindOf = (slot) => (isSentence(slot) ? "sentence" : "headline");

// The model may still be loading, so this asks until it is answered. The house style may change later,
// so it asks again whenever the editor comes back to the window.
export function followModel(onAnswer) {
  let retry;
  async function ask() {
    const answer = await post("/desk/model", {}).catch(() => null);
    clearTimeout(retry);
    if (answer) {
      model = answer;
      onAnswer();
    } else {
      retry = setTimeout(ask, RETRY_MS);
    }
  }
  addEventListener("focus", ask);
  ask();
}
