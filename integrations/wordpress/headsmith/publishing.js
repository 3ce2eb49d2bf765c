// Checks the title before a post is published, and asks if it is a legal risk.
//
// The editor's save is held in a middleware of apiFetch. The pre-publish panel can be turned off and
// is not shown for an update, and the filter editor.preSavePost came only in WordPress 6.7.

(function ({ apiFetch, components, data, editor, editPost, element, i18n, plugins }, { ask, CheckedTitle, isLegal, useCall }) {
  const { Button, Modal, Spinner } = components;
  const { createElement: h, Fragment, useEffect, useState } = element;
  const { __ } = i18n;
  // This moved in WordPress 6.6.
  const { PluginPrePublishPanel } = editor?.PluginPrePublishPanel ? editor : editPost;

  const PUBLIC_STATUSES = ["publish", "future"];
  const UNCHECKED_NOTICE = "headsmith-unchecked";

  const post = () => data.select("core/editor");

  const accepted = new Set(); // The risks that the editor has gone ahead with, so that an update does not ask again.
  const riskOf = ({ headline, warnings }) => JSON.stringify([headline, warnings.filter(isLegal)]);

  let setHeldSave = null; // Set while the question can be shown.

  // The title that a call would put before readers, or "" if it would put none.
  function titlePublishedBy({ path, method, data: edits }) {
    if (!path || !edits || !["POST", "PUT"].includes(method)) return "";
    const saved = post().getCurrentPost();
    const route = data.select("core").getEntityConfig("postType", saved.type)?.baseURL;
    if (path.split("?")[0] !== `${route}/${saved.id}`) return "";
    if (!PUBLIC_STATUSES.includes(edits.status ?? saved.status)) return "";
    return edits.title ?? saved.title;
  }

  async function holdPublishing(call, next) {
    const title = setHeldSave && titlePublishedBy(call);
    if (!title) return next(call);
    data.dispatch("core/notices").removeNotice(UNCHECKED_NOTICE);
    const goesAhead = await new Promise((decide) => setHeldSave({ title, decide }));
    setHeldSave?.(null);
    if (goesAhead) return next(call);
    // The Publish button has set the status already, so the next autosave or Save draft would publish.
    data.dispatch("core/editor").editPost({ status: post().getCurrentPost().status }, { undoIgnore: true });
    throw { code: "headsmith_went_back", message: __("You went back to the title. Your changes are still here.", "headsmith") };
  }

  function Question({ title, decide }) {
    const [answer, setAnswer] = useState(null); // Set only if there is a risk to ask about.

    function goAheadUnchecked(message = __("No legal check ran on this title.", "headsmith")) {
      data.dispatch("core/notices").createWarningNotice(message, { id: UNCHECKED_NOTICE });
      decide(true);
    }
    function goAheadAnyway() {
      accepted.add(riskOf(answer));
      decide(true);
    }
    async function check(signal) {
      try {
        const given = await ask("check", { title }, signal);
        if (given.warnings.some(isLegal) && !accepted.has(riskOf(given))) setAnswer(given);
        else if (given.legal_checked) decide(true);
        else goAheadUnchecked();
      } catch {
        if (!signal.aborted) goAheadUnchecked(__("No legal check ran on this title, because Headsmith could not check it.", "headsmith"));
      }
    }
    useEffect(() => {
      const controller = new AbortController();
      check(controller.signal);
      return () => controller.abort();
    }, []);

    const goBack = () => decide(false);
    const dialog = (heading, body, label, goAhead) =>
      h(
        Modal,
        // The second click of a double click on Publish lands outside.
        { title: heading, className: "headsmith headsmith-question", onRequestClose: goBack, shouldCloseOnClickOutside: false },
        h("div", { "aria-live": "assertive" }, body),
        h(
          "div",
          { className: "headsmith-buttons" },
          h(Button, { variant: "primary", onClick: goBack }, __("Go back", "headsmith")),
          h(Button, { variant: "secondary", onClick: goAhead }, label),
        ),
      );
    if (answer) {
      return dialog(__("Publish with this title?", "headsmith"), h(CheckedTitle, { answer }), __("Publish anyway", "headsmith"), goAheadAnyway);
    }
    const waiting = h("p", null, h(Spinner), __("Asking Headsmith…", "headsmith"));
    return dialog(__("Checking the title", "headsmith"), waiting, __("Publish without the check", "headsmith"), () => goAheadUnchecked());
  }

  // It checks once, as the pre-publish panel opens. The save checks whatever the title is by then.
  function TitleBeforePublishing() {
    const title = data.useSelect((select) => select("core/editor").getEditedPostAttribute("title"));
    const [checked, setChecked] = useState(null);
    const { run, status } = useCall();
    useEffect(() => {
      if (title) run("check", { title }, (answer) => setChecked({ ...answer, title }));
    }, []);
    return h(Fragment, null, status, checked?.title === title && h(CheckedTitle, { answer: checked }));
  }

  function Publishing() {
    const [heldSave, setHeld] = useState(null);
    useEffect(() => {
      setHeldSave = setHeld;
      return () => (setHeldSave = null);
    }, []);
    const panel = { title: __("Your title", "headsmith"), className: "headsmith", initialOpen: true };
    return h(Fragment, null, h(PluginPrePublishPanel, panel, h(TitleBeforePublishing)), heldSave && h(Question, heldSave));
  }

  apiFetch.use(holdPublishing);
  plugins.registerPlugin("headsmith-publishing", { icon: "heading", render: Publishing });
})(window.wp, window.headsmith);
