// Comparing and measuring an editor's text.

const MOST_CORRECTED_WORDS = 3;

const letters = new Intl.Segmenter();
const words = new Intl.Segmenter(undefined, { granularity: "word" });

export const oneLine = (text) => text.trim().replace(/\s+/g, " ");

export const charactersIn = (text) => [...letters.segment(text)].length;

export function lengthOf(text) {
  const count = charactersIn(text);
  return `${count} character${count === 1 ? "" : "s"}`;
}

// Commas divide phrases, except between digits, as in 40,000.
export const phrasesIn = (text) => text.split(/(?<!\d),|,(?!\d)/).map(oneLine).filter(Boolean);

const wordsOf = (text) => new Set([...words.segment(text.toLowerCase())].filter((each) => each.isWordLike).map((each) => each.segment));

// One headline is an edit of another if half of the shorter one's words are in both.
export function isEditOf(text, original) {
  const [one, other] = [wordsOf(text), wordsOf(original)];
  const shared = [...one].filter((each) => other.has(each)).length;
  return text === original || (shared > 0 && 2 * shared >= Math.min(one.size, other.size));
}

// Quicker than a segmenter, since a whole article is compared at each key.
const runsOf = (text) => text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
const mayBeNameOrNumber = (word) => !/^\p{Ll}+$/u.test(word);

function hasInOrder(all, wanted) {
  let found = 0;
  for (const word of all) {
    if (word === wanted[found]) found += 1;
  }
  return found === wanted.length;
}

// Two briefs from one template differ only in names and numbers. So a text is taken for the original only
// if it has all of those and nearly every other word, and has not grown by half.
export function isPlainlySameText(text, original) {
  if (text === original) return true;
  const [now, was] = [runsOf(text), runsOf(original)];
  const present = new Set(now);
  const lost = was.filter((word) => !present.has(word));
  return lost.length <= MOST_CORRECTED_WORDS && now.length < 1.5 * was.length && hasInOrder(now, was.filter(mayBeNameOrNumber));
}
