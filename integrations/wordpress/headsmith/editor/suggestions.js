// Shows a slot's suggestions, and the ways back from those that were applied.

(function ({ components, compose, data, element, i18n }, headsmith) {
  const { fill, Headline, legalNote, lengthOf, note, textIn, unverifiedNote, useFingerprint, useSidebarState } = headsmith;
  const { Button } = components;
  const { createElement: h, Fragment, useState } = element;
  const { __, _n, sprintf } = i18n;

  const ANGLES = {
    news: __("Leads on the news", "headsmith"),
    detail: __("Leads on a detail", "headsmith"),
    quote: __("Leads on a quote", "headsmith"),
    consequence: __("Leads on a consequence", "headsmith"),
  };

  /* translators: %d is a count. */
  const lengthInWords = (text) => sprintf(_n("%d character", "%d characters", lengthOf(text), "headsmith"), lengthOf(text));

  const aboutSuggestion = ({ angle, text }) => [ANGLES[angle], lengthInWords(text)].filter(Boolean).join(" · ");

  function UseButton({ field, suggestion }) {
    const value = field.valueOf(suggestion.text);
    const isInUse = data.useSelect((select) => textIn(select, field) === field.textOf(value, select), [field, value]);
    if (isInUse) return h(Button, { variant: "secondary", isSmall: true, "aria-disabled": true }, __("In use", "headsmith"));
    return h(Button, { variant: "secondary", isSmall: true, onClick: () => fill(field, value, suggestion) }, field.use);
  }

  function CopyButton({ text }) {
    const [isCopied, setCopied] = useState(false);
    const ref = compose.useCopyToClipboard(text, () => setCopied(true));
    const label = isCopied ? __("Copied", "headsmith") : __("Copy", "headsmith");
    return h(Button, { variant: "secondary", isSmall: true, ref, onBlur: () => setCopied(false) }, label);
  }

  // The way back from the last change, and to all that the editor wrote.
  function WaysBack({ field, offered }) {
    const replaced = useSidebarState().replaced[field.slot] ?? [];
    const current = data.useSelect((select) => textIn(select, field), [field]);
    const buttons = [];
    replaced.forEach((value, at) => {
      const text = field.textOf(value, data.select);
      const isOwn = text !== "" && !offered.includes(text);
      if (text === current || (at > 0 && !isOwn)) return;
      /* translators: %s is an earlier text. */
      const label = text ? sprintf(__("Undo: back to “%s”", "headsmith"), text) : __("Undo", "headsmith");
      buttons.push(h(Button, { key: value, variant: "link", className: "headsmith-undo", onClick: () => fill(field, value) }, label));
    });
    return buttons;
  }

  function OwnWarnings({ answer, own }) {
    if (!answer.headline_warnings?.length || answer.request?.own !== own) return null;
    const heading = h("strong", null, __("The article does not bear out yours:", "headsmith"));
    return h("div", { className: "headsmith-own", role: "alert" }, heading, h(Headline, { text: own, warnings: answer.headline_warnings }));
  }

  // Without a field, the suggestions are copied. `own` is the editor's text, and `checkAgain` a button.
  function Suggestions({ slot, field, answer, own, checkAgain }) {
    const isCurrent = useFingerprint(slot) === answer.fingerprint;
    if (!isCurrent && !answer.suggestions.length) return null;
    if (!isCurrent) {
      return h(
        "div",
        { className: "headsmith-outdated" },
        h("p", { className: "headsmith-warning" }, __("The article has changed since these were checked.", "headsmith")),
        checkAgain,
        answer.suggestions.map(({ id, text }) => h(Headline, { key: id, text })),
      );
    }
    function itemFor(suggestion) {
      const action = field ? h(UseButton, { field, suggestion }) : h(CopyButton, { text: suggestion.text });
      return h(Headline, { ...suggestion, key: suggestion.id, about: aboutSuggestion(suggestion) }, action);
    }
    const ownWarnings = h(OwnWarnings, { answer, own });
    if (!answer.suggestions.length) {
      return h(Fragment, null, ownWarnings, note(true, __("Headsmith found nothing good enough to offer. Write your own, and check it below.", "headsmith")));
    }
    return h(
      Fragment,
      null,
      ownWarnings,
      answer.suggestions.map(itemFor),
      note(answer.shortfall, __("Headsmith found no more that are good enough.", "headsmith")),
      unverifiedNote(answer),
      legalNote(answer),
      note(true, __("A suggestion without a warning can still be wrong. Read it against the article.", "headsmith")),
    );
  }

  window.headsmith = { ...window.headsmith, lengthInWords, Suggestions, WaysBack };
})(window.wp, window.headsmith);
