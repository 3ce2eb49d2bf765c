// Comparing and measuring an editor's text.

const letters = new Intl.Segmenter();
const words = new Intl.Segmenter(undefined, { granularity: "word" });

export const oneLine = (text) => text.trim().replace(/\s+/g, " ");

export function lengthOf(text) {
  const count = [...letters.segment(text)].length;
  return `${count} character${count === 1 ? "" : "s"}`;
}

// Commas divide phrases, except between digits, as in 40,000.
export const phrasesIn = (text) => text.split(/(?<!\d),|,(?!\d)/).map(oneLine).filter(Boolean);

function wordsOf(text) {
  const found = [...words.segment(text.slice(0, 5000).toLowerCase())];
  return new Set(found.filter((each) => each.isWordLike).map((each) => each.segment));
}

// One text is an edit of another if half of the shorter one's words are in both.
export function isEditOf(text, original) {
  const [one, other] = [wordsOf(text), wordsOf(original)];
  const shared = [...one].filter((word) => other.has(word)).length;
  return text === original || (shared > 0 && 2 * shared >= Math.min(one.size, other.size));
}
