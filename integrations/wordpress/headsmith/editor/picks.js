// Tells WordPress which suggestions the editor saw, and which one each field's text comes from.

(function ({ apiFetch, data }, { call, fieldsIn, post, stateIn, textIn, updateSlot }, page) {
  const NO_SUGGESTION = { suggestion: "", text: "", replaced: "" };

  const unsent = [];
  let sending = Promise.resolve();

  async function sendInOrder() {
    while (unsent.length) {
      try {
        await call(...unsent[0]);
      } catch (failure) {
        if (failure.data?.status !== 400) return; // The next note or save tries again.
      }
      unsent.shift();
    }
  }

  function send(...notes) {
    unsent.push(...notes);
    sending = sending.then(sendInOrder);
    return sending;
  }

  // A cancelled request runs on in WordPress, so only this makes its suggestions count.
  const noteShown = ({ receipt, signature }) => send(["shown", { receipt, signature }]);

  // For each slot, the texts that it had just before and after a suggestion was applied, and where each came from.
  const origins = new Map();
  function originsOf(slot) {
    if (!origins.has(slot)) origins.set(slot, new Map());
    return origins.get(slot);
  }
  for (const [slot, applied] of Object.entries(page.applied)) {
    originsOf(slot).set(applied.replaced, NO_SUGGESTION).set(applied.text, applied);
    originsOf(slot).delete(""); // Every field is empty until the editor and Yoast have started.
  }

  const appliedTo = (slot) => stateIn(data.select).applied[slot] ?? NO_SUGGESTION;

  // Whichever Undo or Redo brings one of those texts back, its origin comes back with it.
  function followFields() {
    if (!post.saved()) return;
    for (const field of fieldsIn(data.select)) {
      const origin = origins.get(field.slot)?.get(textIn(data.select, field));
      if (origin && origin.suggestion !== appliedTo(field.slot).suggestion) {
        updateSlot("applied", field.slot, origin);
        send(["applied", { slot: field.slot, ...origin }]);
      }
    }
  }

  // Puts a value in a field, and keeps the way back. `suggestion` is given if the value is one.
  function fill(field, value, suggestion) {
    const { slot } = field;
    const replaced = textIn(data.select, field);
    const earlier = stateIn(data.select).replaced[slot] ?? [];
    originsOf(slot).set(replaced, appliedTo(slot));
    if (suggestion) {
      const text = field.textOf(value, data.select);
      originsOf(slot).set(text, { suggestion: suggestion.id, text, replaced });
    }
    updateSlot("replaced", slot, [...new Set([field.read(data.select), ...earlier])]);
    field.write(value);
    followFields();
  }

  data.subscribe(followFields);

  // The pick is worked out as the post is saved, so WordPress must have these notes first.
  apiFetch.use(async (options, next) => {
    if (post.isSavedBy(options)) await send();
    return next(options);
  });

  window.headsmith = { ...window.headsmith, fill, noteShown };
})(window.wp, window.headsmith, window.headsmithPage);
