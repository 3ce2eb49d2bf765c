// The block editor's Headsmith sidebar. It calls only WordPress, which adds the nonce to each call.

(function ({ apiFetch, components, data, editor, editPost, element, i18n, plugins }) {
  const { Button, Notice, PanelBody, Spinner } = components;
  const { createElement: h, Fragment, useRef, useState } = element;
  const { __, sprintf } = i18n;
  // These moved in WordPress 6.6.
  const { PluginSidebar, PluginSidebarMoreMenuItem } = editor?.PluginSidebar ? editor : editPost;

  const post = () => data.select("core/editor");

  // A title is HTML, which themes print as it is. A lone "&" is safe, and reads better unescaped.
  const asTitle = (text) => text.replace(/&(?=#?\w+;)/g, "&amp;").replace(/</g, "&lt;");

  async function ask(route, fields, signal) {
    const draft = { content: post().getEditedPostContent(), excerpt: post().getEditedPostAttribute("excerpt") ?? "" };
    const path = `/headsmith/v1/posts/${post().getCurrentPostId()}/${route}`;
    return apiFetch({ path, method: "POST", data: { ...draft, ...fields }, signal });
  }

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

  function Headline({ text, warnings, evidence, children }) {
    const messages = [...new Set(warnings.map(({ message }) => message))];
    const quotes = evidence.map((sentence) => h("blockquote", { dir: "auto" }, sentence));
    return h(
      "div",
      { className: "headsmith-headline" },
      h("p", { className: "headsmith-text", dir: "auto" }, ...marked(text, warnings)),
      ...messages.map((message) => h("p", { className: "headsmith-warning" }, message)),
      quotes.length > 0 && h("details", null, h("summary", null, __("Evidence", "headsmith")), ...quotes),
      children,
    );
  }

  // One call at a time, which can be cancelled, with its error.
  function useCall() {
    const controller = useRef(null);
    const [{ isBusy, error }, setState] = useState({});
    async function run(route, fields, onAnswer) {
      const { signal } = (controller.current = new AbortController());
      setState({ isBusy: true });
      try {
        onAnswer(await ask(route, fields, signal));
        setState({});
      } catch (failure) {
        setState(signal.aborted ? {} : { error: failure.message });
      }
    }
    const cancel = h(Button, { variant: "link", onClick: () => controller.current.abort() }, __("Cancel", "headsmith"));
    const status = isBusy
      ? h("p", { role: "status" }, h(Spinner), __("Asking Headsmith…", "headsmith"), " ", cancel)
      : error && h(Notice, { status: "error", onRemove: () => setState({}) }, error);
    const button = (variant, label, onClick) => h(Button, { variant, "aria-disabled": isBusy, onClick: () => isBusy || onClick() }, label);
    return { run, status, button };
  }

  function useSuggestions(title) {
    const [answer, setAnswer] = useState(window.headsmithLatest);
    const [seen, setSeen] = useState([]);
    const [isExhausted, setExhausted] = useState(false);
    const [earlier, setEarlier] = useState([]); // The titles that this panel has replaced, the latest first.
    const { run, status, button } = useCall();

    const suggest = (avoid) =>
      run("suggest", { avoid }, (given) => {
        setExhausted(Boolean(given.shortfall));
        if (!given.suggestions.length) return;
        setAnswer(given);
        setSeen(avoid);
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
    const note = (isShown, text) => Boolean(isShown) && h("p", { className: "headsmith-note" }, text);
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
      note(isExhausted, __("Headsmith found no more good headlines.", "headsmith")),
      waysBack.map(wayBackTo),
      answer?.suggestions.map(itemFor),
      note(answer?.unverified, __("Only words, names, numbers and quotes were checked.", "headsmith")),
      note(answer, __("A headline without a warning can still be wrong. Read it against the article.", "headsmith")),
    );
  }

  function useTitleCheck(title) {
    const [checked, setChecked] = useState(null);
    const { run, status, button } = useCall();
    const check = () => run("check", { title }, (answer) => setChecked({ ...answer, title }));
    const clean = h("p", { className: "headsmith-note" }, __("Nothing was flagged, which does not make it true.", "headsmith"));
    return h(
      PanelBody,
      { title: __("Your title", "headsmith") },
      button("secondary", __("Check my title", "headsmith"), check),
      status,
      checked?.title === title && h(Headline, { ...checked, text: checked.headline }, !checked.warnings.length && clean),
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
})(window.wp);
