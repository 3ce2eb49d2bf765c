// Asks for a slot's suggestions, and remembers the answer with the request that it is for.

(function ({ data }, { ask, call, noteShown, rulesIn, stateIn, takesInstructions, update, updateSlot }) {
  const answerFor = (slot) => stateIn(data.select).answers[slot];

  // The texts that the editor has been shown for the answer's request.
  const offeredIn = (answer) => [...(answer.request?.avoid ?? []), ...answer.suggestions.map(({ text }) => text)];

  // A failure shows when the editor asks for something, and the sidebar tries again then.
  async function learnModel() {
    try {
      update({ model: await call("model", {}) });
    } catch {
      return;
    }
  }

  // `versions` may have `own`, which is the editor's text, and `shorten`.
  async function suggest(slot, versions, signal, avoid = []) {
    const { model, instructions } = stateIn(data.select);
    const request = { slot, ...rulesIn(data.select, slot), ...versions, avoid };
    if (takesInstructions(model)) request.instructions = instructions;
    const answer = await ask("suggest", request, signal);
    if (!model) learnModel();
    if (answer.suggestions.length) noteShown(answer);
    if (avoid.length && !answer.suggestions.length) updateSlot("answers", slot, { ...answerFor(slot), shortfall: answer.shortfall });
    else updateSlot("answers", slot, { ...answer, request });
  }

  function suggestOthers(slot, signal) {
    const answer = answerFor(slot);
    const { own, shorten } = answer.request ?? {};
    return suggest(slot, { own, shorten }, signal, offeredIn(answer));
  }

  async function checkAgain(slot, signal) {
    const answer = answerFor(slot);
    const checks = await Promise.all(answer.suggestions.map(({ text }) => ask("check", { slot, text }, signal)));
    updateSlot("answers", slot, {
      ...answer,
      suggestions: answer.suggestions.map((each, at) => ({ ...each, warnings: checks[at].warnings, evidence: checks[at].evidence })),
      headline_warnings: [],
      fingerprint: checks[0].fingerprint,
      legal_checked: checks.every((each) => each.legal_checked),
      verifier_version: checks.every((each) => each.verifier_version) ? checks[0].verifier_version : "",
    });
  }

  window.headsmith = { ...window.headsmith, checkAgain, learnModel, offeredIn, suggest, suggestOthers };
})(window.wp, window.headsmith);
