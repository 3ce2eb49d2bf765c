// Puts the block editor's Headsmith sidebar together.

(function ({ components, data, editor, editPost, element, i18n, plugins }, headsmith) {
  const { checkAgain, learnModel, offeredIn, suggest, suggestOthers, useCall, useReadAhead } = headsmith;
  const { CheckPanel, lengthInWords, note, SlotChoice, Suggestions, WaysBack, Wishes } = headsmith;
  const { fieldFor, lengthOf, post, takesInstructions, textIn, titleField, useSidebarState } = headsmith;
  const { PanelBody } = components;
  const { createElement: h, Fragment, useEffect } = element;
  const { __ } = i18n;
  // These moved in WordPress 6.6.
  const { PluginSidebar, PluginSidebarMoreMenuItem } = editor?.PluginSidebar ? editor : editPost;

  // On a phone the sidebar covers the post, and Yoast's fields are in a sidebar of their own.
  function OwnText({ field, own }) {
    if (!own) return null;
    const about = h("span", { className: "headsmith-about" }, `${field.yours} · ${lengthInWords(own)}`);
    return h("p", { className: "headsmith-now" }, about, h("span", { dir: "auto" }, own));
  }

  function Panels({ run, isBusy, status, button }) {
    const { slot, model, answers, lengths } = useSidebarState();
    const field = data.useSelect((select) => fieldFor(select, slot), [slot]);
    const source = field ?? titleField; // A slot that has no field gets versions of the title.
    const own = data.useSelect((select) => textIn(select, source), [source]);
    useEffect(() => {
      learnModel();
    }, []);
    useReadAhead(slot);

    const answer = answers[slot];
    const isSentence = model?.sentence_slots.includes(slot);
    const cannotWrite = isSentence && !takesInstructions(model);
    const hasNoVersions = !own || !takesInstructions(model);
    const fits = own !== "" && lengthOf(own) <= Number(lengths[slot]);
    const asking = (versions) => () => run((signal) => suggest(slot, versions, signal));
    const buttons = h(
      "div",
      { className: "headsmith-buttons" },
      button("primary", isSentence ? __("Suggest sentences", "headsmith") : __("Suggest headlines", "headsmith"), asking({}), cannotWrite),
      button("secondary", __("Improve mine", "headsmith"), asking({ own }), hasNoVersions),
      button("secondary", fits ? __("It fits", "headsmith") : __("Shorten to fit", "headsmith"), asking({ own, shorten: true }), hasNoVersions || fits),
    );
    const again = button("secondary", __("Check them again", "headsmith"), () => run((signal) => checkAgain(slot, signal)));
    const others = button("secondary", __("Show others", "headsmith"), () => run((signal) => suggestOthers(slot, signal)), cannotWrite);
    return h(
      Fragment,
      null,
      h(
        PanelBody,
        null,
        h(SlotChoice, { isBusy }),
        h(OwnText, { field: source, own }),
        h(Wishes),
        buttons,
        status,
        field && h(WaysBack, { field, offered: answer ? offeredIn(answer) : [] }),
        answer && h(Suggestions, { slot, field, answer, own, checkAgain: again }),
        answer?.suggestions.length > 0 && h("div", { className: "headsmith-buttons" }, others),
      ),
      h(CheckPanel, { key: source.slot, field: source }),
    );
  }

  function Sidebar() {
    const call = useCall(); // It lives here, because a closed sidebar loses its children.
    const isOnScreen = data.useSelect(post.isOnScreen, []);
    const away = h(PanelBody, null, note(true, __("Headsmith writes for the post. Go back to the post to use it.", "headsmith")));
    return h(
      Fragment,
      null,
      h(PluginSidebarMoreMenuItem, { target: "headlines" }, "Headsmith"),
      h(PluginSidebar, { name: "headlines", title: "Headsmith", className: "headsmith" }, isOnScreen ? h(Panels, call) : away),
    );
  }

  plugins.registerPlugin("headsmith", { icon: "heading", render: Sidebar });
})(window.wp, window.headsmith);
