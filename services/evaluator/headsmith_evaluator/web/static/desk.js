// The desk. Whatever comes from an article or a model is set as text, never as HTML.

const [ask, pick, status] = ["ask", "pick", "status"].map((id) => document.getElementById(id));
const { body, brand, article_id: articleId } = ask.elements;
const { headline } = pick.elements;
const letters = new Intl.Segmenter();

let shown = null; // The generation on the screen, and the article that it is for.
let ownId = newId(); // Asking again about a story, even an edited one, is the same article.
let unsent = null; // A pick that is tried again keeps its id, so that it counts once.

function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16)); // randomUUID needs HTTPS.
  return `desk-${[...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

function lengthOf(text) {
  const count = [...letters.segment(text)].length;
  return `${count} character${count === 1 ? "" : "s"}`;
}

const oneLine = (text) => text.trim().replace(/\s+/g, " ");

function say(message, isFault = false) {
  status.textContent = message && message[0].toUpperCase() + message.slice(1);
  status.className = isFault ? "notice" : "";
}

async function post(path, content) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(content) }).catch(() => {
    throw new Error("Headsmith cannot be reached. Your text is still here, so try again.");
  });
  if (response.status === 401) throw new Error("Sign in again in another tab, then try again.");
  const answer = await response.json().catch(() => ({ message: response.statusText }));
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

function onSubmit(form, work) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    await work().catch((error) => say(error.message, true));
    form.ariaBusy = "false";
  });
}

function choiceFor(suggestion) {
  const choice = document.getElementById("suggestion").content.cloneNode(true);
  choice.querySelector("input").value = suggestion.id;
  choice.querySelector(".headline").textContent = suggestion.text;
  choice.querySelector("small").textContent = lengthOf(suggestion.text);
  return choice;
}

const chosenId = () => pick.querySelector(":checked").value;

function showLength() {
  document.getElementById("length").textContent = lengthOf(oneLine(headline.value));
}

function takeChoice() {
  headline.value = shown.suggestions.find(({ id }) => id === chosenId())?.text ?? "";
  showLength();
}

onSubmit(ask, async () => {
  say("Writing headlines…");
  const article = { id: articleId.value.trim() || ownId, brand: brand.value.trim(), body: body.value };
  shown = { ...(await post("/desk/generate", { article })), article };
  document.getElementById("suggestions").replaceChildren(...shown.suggestions.map(choiceFor));
  document.getElementById("waiting").hidden = true;
  pick.hidden = false;
  const first = pick.querySelector("[name=choice]");
  first.checked = true;
  first.focus();
  takeChoice();
  say([shown.shortfall, shown.truncated && "The model read only the start of this article."].filter(Boolean).join(". "));
});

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
  say(`Recorded: ${editor_pick.published_headline}`);
});

// Replacing all of the text starts another article.
body.addEventListener("beforeinput", () => {
  if (body.selectionEnd - body.selectionStart < body.value.trim().length) return;
  ownId = newId();
  if (articleId.value.trim() === shown?.article.id) articleId.value = "";
});
ask.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) ask.requestSubmit();
});
pick.addEventListener("change", (event) => event.target.name === "choice" && takeChoice());
headline.addEventListener("input", showLength);
headline.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  pick.requestSubmit();
});
