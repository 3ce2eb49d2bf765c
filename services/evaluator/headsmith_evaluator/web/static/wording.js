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

const wordsOf = (text) => [...words.segment(text.slice(0, 5000).toLowerCase())].filter((each) => each.isWordLike).map((each) => each.segment);
const pairsOf = (text) => wordsOf(text).map((word, at, all) => `${all[at - 1] ?? ""} ${word}`);

function shareHalf(...lists) {
  const [one, other] = lists.map((each) => new Set(each));
  const shared = [...one].filter((each) => other.has(each)).length;
  return shared > 0 && 2 * shared >= Math.min(one.size, other.size);
}

// One headline is an edit of another if half of the shorter one's words are in both.
export const isEditOf = (text, original) => text === original || shareHalf(wordsOf(text), wordsOf(original));

// Any two articles share many words, so they are compared by pairs of words.
export const isSameArticle = (text, original) => text === original || shareHalf(pairsOf(text), pairsOf(original));
