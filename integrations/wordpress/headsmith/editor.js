// The block editor's Headsmith sidebar.

(function ({ components, data, editor, editPost, element, i18n, plugins }, { ask, CheckedTitle, Headline, legalNote, note, useCall }) {
  const { Button, PanelBody } = components;
  const { createElement: h, Fragment, useState } = element;
  const { __, sprintf } = i18n;
  // These moved in WordPress 6.6.
  const { PluginSidebar, PluginSidebarMoreMenuItem } = editor?.PluginSidebar ? editor : editPost;

  // A title is HTML, which themes print as it is. A lone "&" is safe, and reads better unescaped.
  const asTitle = (text) => text.replace(/&(?=#?\w+;)/g, "&amp;").replace(/</g, "&lt;");

  function useSuggestions(title) {
    const [answer, setAnswer] = useState(window.headsmithLatest);
    const [seen, setSeen] = useState([]);
    const [remark, setRemark] = useState("");
    const [earlier, setEarlier] = useState([]); // The titles that this panel has replaced, the latest first.
    const { run, status, button } = useCall();

    const suggest = (avoid) =>
      run("suggest", { avoid }, (given) => {
        setRemark(given.shortfall && __("Headsmith found no more good headlines.", "headsmith"));
        if (given.suggestions.length) {
          setAnswer(given);
          setSeen(avoid);
        } else if (!avoid.length) {
          // The earlier suggestions go too, since the draft as it now stands may not bear them out.
          setAnswer(null);
          setRemark(__("Headsmith found no headline good enough to offer. Write your own title, and check it below.", "headsmith"));
        }
      });
    function setTitle(next) {
      setEarlier([...new Set([title, ...earlier])]);
      data.dispatch("core/editor").editPost({ title: next });
    }
    function apply({ id, text }) {
      setTitle(asTitle(text));
      ask("apply", { suggestion: id, content: "" }).catch(() => {}); // Without it, an edit counts as the editor's own.
    }
    function itemFor(suggestion) {
      const isInUse = asTitle(suggestion.text) === title;
      const label = isInUse ? __("In use", "headsmith") : __("Use as title", "headsmith");
      const use = h(Button, { variant: "secondary", isSmall: true, "aria-disabled": isInUse, onClick: () => isInUse || apply(suggestion) }, label);
      return h(Headline, { ...suggestion, key: suggestion.id }, use);
    }

    const others = () => suggest([...seen, ...answer.suggestions.map(({ text }) => text)]);
    const offered = [...seen, ...(answer?.suggestions ?? []).map(({ text }) => text)].map(asTitle);
    const waysBack = earlier.filter((each, at) => each !== title && (at === 0 || (each && !offered.includes(each))));
    function wayBackTo(each) {
      /* translators: %s is an earlier title. */
      const label = each ? sprintf(__("Undo: back to “%s”", "headsmith"), each) : __("Undo", "headsmith");
      return h(Button, { key: each, variant: "link", className: "headsmith-undo", onClick: () => setTitle(each) }, label);
    }
    return h(
      PanelBody,
      { title: __("Suggestions", "headsmith") },
      h(
        "div",
        { className: "headsmith-buttons" },
        button("primary", __("Suggest headlines", "headsmith"), () => suggest([])),
        answer && button("secondary", __("Show others", "headsmith"), others),
      ),
      status,
      note(remark, remark),
      waysBack.map(wayBackTo),
      answer?.suggestions.map(itemFor),
      answer && legalNote(answer),
      note(answer?.unverified, __("Only words, names, numbers and quotes were checked.", "headsmith")),
      note(answer, __("A headline without a warning can still be wrong. Read it against the article.", "headsmith")),
    );
  }

  function useTitleCheck(title) {
    const [checked, setChecked] = useState(null);
    const { run, status, button } = useCall();
    const check = () => run("check", { title }, (answer) => setChecked({ ...answer, title }));
    return h(
      PanelBody,
      { title: __("Your title", "headsmith") },
      button("secondary", __("Check my title", "headsmith"), check),
      status,
      checked?.title === title && h(CheckedTitle, { answer: checked }),
    );
  }

  // The state lives here, because a closed sidebar loses its children.
  function Sidebar() {
    const title = data.useSelect((select) => select("core/editor").getEditedPostAttribute("title"));
    return h(
      Fragment,
      null,
      h(PluginSidebarMoreMenuItem, { target: "headlines" }, "Headsmith"),
      h(PluginSidebar, { name: "headlines", title: "Headsmith", className: "headsmith" }, useSuggestions(title), useTitleCheck(title)),
    );
  }

  plugins.registerPlugin("headsmith", { icon: "heading", render: Sidebar });
})(window.wp, window.headsmith);
