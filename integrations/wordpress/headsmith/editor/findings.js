// Shows a headline with its warnings and evidence.

(function ({ element, i18n }) {
  const { createElement: h } = element;
  const { __, sprintf } = i18n;

  const isLegal = ({ kind }) => kind === "WARNING_KIND_LEGAL";

  const note = (isShown, text) => Boolean(isShown) && h("p", { className: "headsmith-note" }, text);

  const legalNote = (answer) => note(!answer.legal_checked, __("No legal check ran.", "headsmith"));

  const unverifiedNote = (answer) => note(!answer.verifier_version, __("Only words, names, numbers and quotes were checked.", "headsmith"));

  /* translators: %s is the warning, which ends with a sentence of the article. */
  const legalRisk = ({ message }) => sprintf(__("Legal risk: %s", "headsmith"), message);

  // Warnings' spans count code points, unlike JavaScript's string indices, and may overlap.
  function marked(text, warnings) {
    const runs = [];
    [...text].forEach((character, at) => {
      const isFlagged = warnings.some(({ start, end }) => start <= at && at < end);
      if (runs.at(-1)?.isFlagged === isFlagged) runs.at(-1).text += character;
      else runs.push({ isFlagged, text: character });
    });
    return runs.map((run) => (run.isFlagged ? h("mark", null, run.text) : run.text));
  }

  function Headline({ text, about, warnings = [], evidence = [], children }) {
    // A legal warning is not marked, because it covers the whole headline and would hide the others.
    const others = warnings.filter((each) => !isLegal(each));
    const messages = [...new Set(others.map(({ message }) => message))];
    const quotes = evidence.map((sentence) => h("blockquote", { dir: "auto" }, sentence));
    return h(
      "div",
      { className: "headsmith-headline" },
      h("p", { className: "headsmith-text", dir: "auto" }, ...marked(text, others)),
      about && h("p", { className: "headsmith-about" }, about),
      ...warnings.filter(isLegal).map((each) => h("p", { className: "headsmith-warning headsmith-legal" }, legalRisk(each))),
      ...messages.map((message) => h("p", { className: "headsmith-warning" }, message)),
      quotes.length > 0 && h("details", null, h("summary", null, __("Evidence", "headsmith")), ...quotes),
      children,
    );
  }

  function Checked({ answer }) {
    const clean = note(!answer.warnings.length, __("Nothing was flagged, which does not make it true.", "headsmith"));
    return h(Headline, { ...answer, text: answer.headline }, clean, unverifiedNote(answer), legalNote(answer));
  }

  window.headsmith = { ...window.headsmith, Checked, Headline, isLegal, legalNote, note, unverifiedNote };
})(window.wp);
