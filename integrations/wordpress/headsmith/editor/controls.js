// What the editor asks for: the slot, instructions, a keyword and a length.

(function ({ components, data, element, i18n }, { fieldFor, keyphraseIn, note, slotOptions, stateIn, update, updateSlot, useSidebarState }) {
  const { SelectControl, TextareaControl, TextControl } = components;
  const { createElement: h, Fragment } = element;
  const { __ } = i18n;

  // Headsmith's limits.
  const MOST_INSTRUCTIONS = 500;
  const MOST_KEYWORD = 200;

  // Until the editor types one, a field's keyword is Yoast's focus keyphrase.
  function keywordIn(select, slot) {
    const usual = fieldFor(select, slot) ? keyphraseIn(select) : "";
    return stateIn(select).keywords[slot] ?? usual;
  }

  const rulesIn = (select, slot) => ({ keyword: keywordIn(select, slot), length: stateIn(select).lengths[slot] ?? "" });

  // While Headsmith has not said, the controls are on, and it refuses what it cannot do.
  const takesInstructions = (model) => model?.takes_instructions ?? true;

  function SlotChoice({ isBusy }) {
    const { slot, model } = useSidebarState();
    const options = data.useSelect((select) => JSON.stringify(slotOptions(select, model)), [model]);
    const onChange = (chosen) => update({ slot: chosen });
    return h(SelectControl, { label: __("What to write", "headsmith"), value: slot, options: JSON.parse(options), disabled: isBusy, onChange });
  }

  function Wishes() {
    const { slot, model, instructions } = useSidebarState();
    const { keyword, length } = data.useSelect((select) => rulesIn(select, slot), [slot]);
    const isOff = !takesInstructions(model);
    const whyOff = __(
      "Headsmith’s model cannot follow instructions. So Instructions, Improve mine and Shorten to fit are off, and it writes no sentences, such as an excerpt. Whoever runs Headsmith can choose a model that does.",
      "headsmith",
    );
    return h(
      Fragment,
      null,
      h(TextareaControl, {
        label: __("Instructions", "headsmith"),
        placeholder: isOff ? "" : __("Such as: lead on the cost", "headsmith"),
        rows: 2,
        maxLength: MOST_INSTRUCTIONS,
        disabled: isOff,
        value: instructions,
        onChange: (typed) => update({ instructions: typed }),
      }),
      h(
        "div",
        { className: "headsmith-rules" },
        h(TextControl, { label: __("Keyword", "headsmith"), maxLength: MOST_KEYWORD, value: keyword, onChange: (typed) => updateSlot("keywords", slot, typed) }),
        h(TextControl, { label: __("Max. length", "headsmith"), inputMode: "numeric", value: length, onChange: (typed) => updateSlot("lengths", slot, typed) }),
      ),
      note(isOff, whyOff),
    );
  }

  window.headsmith = { ...window.headsmith, rulesIn, SlotChoice, takesInstructions, Wishes };
})(window.wp, window.headsmith);
