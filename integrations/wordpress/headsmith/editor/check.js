// Checks the editor's own text. A result is shown only for the text and the article that it is about.

(function ({ components, data, element, i18n }, { ask, Checked, note, rulesIn, textIn, updateSlot, useCall, useFingerprint, useSidebarState }) {
  const { createElement: h, useRef } = element;
  const { __ } = i18n;

  function CheckResult({ slot, answer }) {
    if (useFingerprint(slot) === answer.fingerprint) return h(Checked, { answer });
    return note(true, __("The article has changed since the last check.", "headsmith"));
  }

  function CheckPanel({ field }) {
    const { slot } = field;
    const checked = useSidebarState().checks[slot];
    const request = data.useSelect((select) => JSON.stringify({ slot, text: textIn(select, field), ...rulesIn(select, slot) }), [field]);
    const { run, status, button } = useCall();
    const result = useRef(null);

    async function check(signal) {
      updateSlot("checks", slot, { request, answer: await ask("check", JSON.parse(request), signal) });
      // Under a list of suggestions, it would appear out of sight.
      requestAnimationFrame(() => result.current?.scrollIntoView({ block: "nearest" }));
    }
    return h(
      components.PanelBody,
      { title: field.yours },
      button("secondary", field.check, () => run(check)),
      status,
      h("div", { ref: result, "aria-live": "polite" }, checked?.request === request && h(CheckResult, { slot, answer: checked.answer })),
    );
  }

  window.headsmith = { ...window.headsmith, CheckPanel, CheckResult };
})(window.wp, window.headsmith);
