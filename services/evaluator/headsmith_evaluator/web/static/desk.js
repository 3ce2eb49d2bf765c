// The desk page, where an editor gets suggestions and records a pick.
// Whatever comes from an article or a model is set as text, never as HTML.

import { element, findings, marked } from "./findings.js";

const MAX_AVOIDED = 64;
const TYPING_PAUSE_MS = 400;

const [articleForm, pick, status, checked] = ["article", "pick", "status", "checked"].map((id) => document.getElementById(id));
const { body, brand, article_id: articleId } = articleForm.elements;
const { headline } = pick.elements;
const letters = new Intl.Segmenter();

let shown = null; // The generation on the screen, and the article that it is for.
let ownId = newId(); // Repeated requests for a story, even an edited one, share this article id.
let unsent = null; // A pick that is tried again keeps its id, so that it counts once.
let pendingCheck = null;

function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16)); // randomUUID needs HTTPS.
  return `desk-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function lengthOf(text) {
  const count = [...letters.segment(text)].length;
  return `${count} character${count === 1 ? "" : "s"}`;
}

const oneLine = (text) => text.trim().replace(/\s+/g, " ");

function showStatus(message, isFault = false) {
  status.textContent = message && message[0].toUpperCase() + message.slice(1);
  status.className = isFault ? "notice" : "";
}

const showError = (error) => showStatus(error.message, true);

async function post(path, content) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(content) }).catch(() => {
    throw new Error("Headsmith cannot be reached. Your text is still here, so try again.");
  });
  if (response.status === 401) throw new Error("Sign in again in another tab, then try again.");
  const answer = await response.json().catch(() => ({ message: response.statusText }));
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

async function whileBusy(form, work) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  await work().catch(showError);
  form.ariaBusy = "false";
}

function onSubmit(form, work) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(form, work);
  });
}

function choiceFor(suggestion) {
  const choice = document.getElementById("suggestion").content.cloneNode(true);
  choice.querySelector("input").value = suggestion.id;
  choice.querySelector(".headline").append(...marked(suggestion.text, suggestion.warnings));
  choice.querySelector("small").textContent = lengthOf(suggestion.text);
  choice.querySelector(".findings").append(...findings(suggestion));
  return choice;
}

const chosenId = () => pick.querySelector(":checked").value;

function showLength() {
  document.getElementById("length").textContent = lengthOf(oneLine(headline.value));
}

function takeChoice() {
  headline.value = shown.suggestions.find(({ id }) => id === chosenId())?.text ?? "";
  checked.replaceChildren();
  showLength();
}

async function checkHeadline() {
  const text = oneLine(headline.value);
  const isSuggestion = shown.suggestions.some((each) => each.id === chosenId() && each.text === text);
  if (!text || isSuggestion) return checked.replaceChildren();
  const { article, slot, rules } = shown.request;
  const answer = await post("/desk/check", { article, slot, rules, headline: text, skip_scores: true, verify: true });
  if (text !== oneLine(headline.value)) return; // The headline has changed since this check began.
  const flagged = answer.warnings.length ? [element("p", "headline", ...marked(text, answer.warnings))] : [];
  checked.replaceChildren(...flagged, ...findings(answer));
}

function requestInForm() {
  const { slot, max_chars, prefix, require, ban } = articleForm.elements;
  const listed = (input) => input.value.split(",").map(oneLine).filter(Boolean);
  return {
    article: { id: articleId.value.trim() || ownId, brand: brand.value.trim(), body: body.value },
    slot: slot.value,
    rules: { max_chars: max_chars.valueAsNumber || null, prefix: prefix.value, require: listed(require), ban: listed(ban) },
  };
}

async function suggest(request) {
  showStatus("Writing headlines…");
  shown = { ...(await post("/desk/generate", request)), request, article: request.article };
  document.getElementById("suggestions").replaceChildren(...shown.suggestions.map(choiceFor));
  document.getElementById("waiting").hidden = true;
  pick.hidden = false;
  const first = pick.querySelector("[name=choice]");
  first.checked = true;
  first.focus();
  takeChoice();
  const unverified = shown.unverified && `Only words, names, numbers and quotes were checked: ${shown.unverified}`;
  showStatus([shown.shortfall, unverified, shown.truncated && "The model read only a part of this article."].filter(Boolean).join(". "));
}

async function showGeneratorOptions() {
  const { slots } = await post("/desk/model", {});
  articleForm.elements.slot.append(...slots.map((name) => new Option(name, name)));
  document.getElementById("slots").hidden = !slots.length;
}

onSubmit(articleForm, () => suggest(requestInForm()));

document.getElementById("more").addEventListener("click", () =>
  whileBusy(pick, () => {
    const { rules } = shown.request;
    const avoid = [...(rules.avoid ?? []), ...shown.suggestions.map(({ text }) => text)].slice(-MAX_AVOIDED);
    return suggest({ ...shown.request, rules: { ...rules, avoid } });
  }),
);

onSubmit(pick, async () => {
  const editor_pick = {
    generation_id: shown.generation_id,
    shown_suggestion_ids: shown.suggestions.map(({ id }) => id),
    suggestion_id: chosenId(),
    published_headline: oneLine(headline.value),
  };
  if (JSON.stringify(editor_pick) !== JSON.stringify(unsent?.editor_pick)) {
    unsent = { id: newId(), article_id: shown.article.id, brand: shown.article.brand, editor_pick };
  }
  const answer = await post("/v1/events", unsent);
  unsent = null;
  if (answer.set_aside.length) throw new Error(`Not recorded: ${answer.set_aside[0].cause}`);
  if (answer.dropped) throw new Error("Not recorded: this article has been deleted.");
  showStatus(`Recorded: ${editor_pick.published_headline}`);
});

// Replacing all of the text starts another article.
body.addEventListener("beforeinput", () => {
  if (body.selectionEnd - body.selectionStart < body.value.trim().length) return;
  ownId = newId();
  if (articleId.value.trim() === shown?.article.id) articleId.value = "";
});
articleForm.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) articleForm.requestSubmit();
});
pick.addEventListener("change", (event) => event.target.name === "choice" && takeChoice());
headline.addEventListener("input", () => {
  showLength();
  clearTimeout(pendingCheck);
  pendingCheck = setTimeout(() => checkHeadline().catch(showError), TYPING_PAUSE_MS);
});
headline.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  pick.requestSubmit();
});
showGeneratorOptions().catch(showError);
