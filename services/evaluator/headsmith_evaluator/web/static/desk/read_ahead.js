// Has the server read the article while the editor is still looking at it, so that later calls are quicker.

import { post } from "./calls.js";
import { addView, story } from "./open_story.js";
import { articleOf } from "./story.js";

const AFTER_A_PASTE_MS = 300;
const AFTER_TYPING_MS = 5000; // Reading every draft would push other editors' articles out of the cache.
const PASTED_CHARACTERS = 200;

let seen = { body: "", brand: "" };
let timer;

function readSoon() {
  const article = articleOf(story);
  if (article.body === seen.body && article.brand === seen.brand) return;
  const isPasted = Math.abs(article.body.length - seen.body.length) >= PASTED_CHARACTERS || story.key !== seen.draft_id;
  seen = article;
  clearTimeout(timer);
  if (!article.body.trim()) return;
  // A failure here only makes the next call slower, and that call shows its own error.
  timer = setTimeout(() => post("/desk/read-ahead", { article }).catch(() => null), isPasted ? AFTER_A_PASTE_MS : AFTER_TYPING_MS);
}

addView(readSoon);
