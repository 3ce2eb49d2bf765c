// Noticing that another article may have been pasted over a story, and taking the two apart again.

import { articleOf, FIELDS, isTyped, newStory, slotsIn, workIn } from "./story.js";
import { isPlainlySameText } from "./wording.js";

export function seemsAnotherArticle(story) {
  const [was, now] = [story.asked, articleOf(story)];
  return Boolean(was) && !(["", now.id].includes(was.id) && isPlainlySameText(now.body, was.body));
}

// A story can be given a brand that it lacked. Under a second one, it would be a second article.
export function isForAnotherBrand(story) {
  const was = story.asked?.brand ?? "";
  return !["", articleOf(story).brand.toLowerCase()].includes(was.toLowerCase());
}

const isInDoubt = (story) => seemsAnotherArticle(story) || isForAnotherBrand(story);

// A story's fields and wording, with the article that `asked` names if they have left that.
function snapshotOf(story, asked) {
  const fields = { ...story.fields };
  if (isInDoubt({ ...story, asked })) Object.assign(fields, { body: asked.body, article_id: asked.id, brand: asked.brand });
  const wording = slotsIn(story).map((slot) => {
    const { headline, basis, earlier } = workIn(story, slot);
    return [slot, { headline, basis, earlier }];
  });
  return { fields, wording };
}

// While a story is in doubt, it remembers how it was `beforeDoubt`. `previous` is how it was before this change.
export function noteDoubt(story, previous) {
  if (isInDoubt(story)) story.beforeDoubt ??= snapshotOf(previous, story.asked);
  else story.beforeDoubt = null;
}

// Puts the story back as it was, and returns a new one with the text and all that was typed since.
export function splitOff(story) {
  const before = story.beforeDoubt ?? snapshotOf(story, story.asked);
  const { body, brand, slot } = story.fields;
  const next = newStory({ body, brand, slot });
  for (const name of FIELDS) {
    if (story.fields[name] !== before.fields[name]) next.fields[name] = story.fields[name];
  }
  story.fields = before.fields;

  const wordings = new Map(before.wording);
  for (const each of slotsIn(story)) {
    const [work, was] = [workIn(story, each), wordings.get(each) ?? { headline: "", basis: null, earlier: [] }];
    const isNew = ({ headline }) => ![was, ...was.earlier].some((old) => old.headline === headline);
    if (isTyped(work) && isNew(work)) Object.assign(workIn(next, each), { headline: work.headline, typedIn: work.typedIn });
    workIn(next, each).earlier = work.earlier.filter(isNew).map(({ headline }) => ({ headline, basis: null }));
    Object.assign(work, was);
  }
  return next;
}
