// The desk's calls to the server, whose errors it puts into an editor's words.

const BUSY = "Headsmith is busy. Try again in a moment.";
const DOWN = "Headsmith is starting, or has stopped. Your work is kept, so try again in a moment.";
const BY_REASON = {
  BAD_TOKEN: "You are signed out. Reload the page to sign in. Your work is kept.",
  NOT_ALLOWED: "Your sign-in does not allow that. Check the brand, or ask whoever runs Headsmith.",
  EMPTY_ARTICLE: "There is no text in the article to read.",
  NOT_TEXT: "The article has no words.",
  ARTICLE_TOO_LARGE: "The article is too long. Paste only its first part.",
  UNSUPPORTED_LANGUAGE: "Headsmith is not set up to write in this article’s language.",
  OVERLOADED: BUSY,
  DEADLINE_EXCEEDED: BUSY,
  NOT_SERVING: DOWN,
  ENGINE_FAILED: DOWN,
  WRITER_FAILED: DOWN,
  DATABASE_UNAVAILABLE: "Headsmith cannot store anything just now. Your work is kept, so try again.",
};
const TRIES_WHILE_BUSY = 15;
const BUSY_PAUSE_MS = 2000;
const ABOUT_THE_RULES = ["IMPOSSIBLE_RULES", "INVALID_SETTING"];
const LABELS = { max_chars: "Most characters", prefix: "Starts with", require: "Must have", ban: "Must not have" };

function inEditorsWords({ message, details }) {
  const reason = details?.[0]?.reason;
  if (!ABOUT_THE_RULES.includes(reason)) {
    return BY_REASON[reason] ?? "Headsmith could not do that. Your work is kept, so try again.";
  }
  const labelled = message.replace(/rules\.(\w+)/, (whole, name) => `“${LABELS[name] ?? whole}”`);
  return `${labelled[0].toUpperCase()}${labelled.slice(1)}.`;
}

// The server may have done what was asked, or may not.
export class NoAnswer extends Error {}

export async function post(path, content, signal, triesLeft = TRIES_WHILE_BUSY) {
  const response = await fetch(path, { method: "POST", body: JSON.stringify(content), signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!answer || signal?.aborted) throw new NoAnswer("Headsmith cannot be reached. Your work is kept, so try again.");
  if (answer.details?.[0]?.reason === "OVERLOADED" && triesLeft > 1) {
    await new Promise((resolve) => setTimeout(resolve, BUSY_PAUSE_MS));
    return post(path, content, signal, triesLeft - 1);
  }
  if (!response.ok) throw new Error(inEditorsWords(answer));
  return answer;
}
