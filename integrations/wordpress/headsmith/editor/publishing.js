// Checks the title before a post is published, and asks if it is a legal risk.
//
// The editor's save is held in a middleware of apiFetch. The pre-publish panel can be turned off and
// is not shown for an update, and the filter editor.preSavePost came only in WordPress 6.7.

(function ({ apiFetch, components, data, editor, editPost, element, i18n, plugins }, headsmith) {
  const { ask, asText, Checked, CheckResult, isLegal, post, SIGNED_OUT, textIn, titleField, useCall } = headsmith;
  const { Button, Modal, Spinner } = components;
  const { createElement: h, Fragment, useEffect, useState } = element;
  const { __ } = i18n;
  // This moved in WordPress 6.6.
  const { PluginPrePublishPanel } = editor?.PluginPrePublishPanel ? editor : editPost;

  const PUBLIC_STATUSES = ["publish", "future"];
  const UNCHECKED_NOTICE = "headsmith-unchecked";

  const accepted = new Set(); // The risks that the editor has gone ahead with, so that an update does not ask again.
  const riskOf = ({ headline, warnings }) => JSON.stringify([headline, warnings.filter(isLegal)]);

  let setHeldSave = null; // Set while the question can be shown.

  // The title that a call would put before readers, or "" if it would put none.
  function titlePublishedBy(call) {
    if (!call.data || !post.isSavedBy(call)) return "";
    const { status, title } = { ...post.saved(), ...call.data };
    return PUBLIC_STATUSES.includes(status) ? asText(title ?? "") : "";
  }

  async function holdPublishing(call, next) {
    const title = setHeldSave && titlePublishedBy(call);
    if (!title) return next(call);
    data.dispatch("core/notices").removeNotice(UNCHECKED_NOTICE);
    try {
      await new Promise((goAhead, stop) => setHeldSave({ title, goAhead, stop }));
    } catch (cause) {
      // The Publish button has set the status already, so the next autosave or Save draft would publish.
      post.edit({ status: post.saved().status }, { undoIgnore: true });
      throw cause;
    } finally {
      setHeldSave?.(null);
    }
    return next(call);
  }

  function Question({ title, goAhead, stop }) {
    const [answer, setAnswer] = useState(null); // Set only if there is a risk to ask about.

    function goAheadUnchecked(message = __("No legal check ran on this title.", "headsmith")) {
      data.dispatch("core/notices").createWarningNotice(message, { id: UNCHECKED_NOTICE });
      goAhead();
    }
    function goAheadAnyway() {
      accepted.add(riskOf(answer));
      goAhead();
    }
    async function check(signal) {
      try {
        const given = await ask("check", { slot: "", text: title }, signal);
        if (given.warnings.some(isLegal) && !accepted.has(riskOf(given))) setAnswer(given);
        else if (given.legal_checked) goAhead();
        else goAheadUnchecked();
      } catch (failure) {
        if (signal.aborted) return;
        if (failure.code === SIGNED_OUT) stop(failure);
        else goAheadUnchecked(__("No legal check ran on this title, because Headsmith could not check it.", "headsmith"));
      }
    }
    useEffect(() => {
      const controller = new AbortController();
      check(controller.signal);
      return () => controller.abort();
    }, []);

    const goBack = () => stop({ code: "headsmith_went_back", message: __("You went back to the title. Your changes are still here.", "headsmith") });
    const dialog = (heading, body, label, onClick) =>
      h(
        Modal,
        // The second click of a double click on Publish lands outside.
        { title: heading, className: "headsmith headsmith-question", onRequestClose: goBack, shouldCloseOnClickOutside: false },
        h("div", { "aria-live": "assertive" }, body),
        h(
          "div",
          { className: "headsmith-buttons" },
          h(Button, { variant: "primary", onClick: goBack }, __("Go back", "headsmith")),
          h(Button, { variant: "secondary", onClick }, label),
        ),
      );
    if (answer) {
      return dialog(__("Publish with this title?", "headsmith"), h(Checked, { answer }), __("Publish anyway", "headsmith"), goAheadAnyway);
    }
    const waiting = h("p", null, h(Spinner), __("Asking Headsmith…", "headsmith"));
    return dialog(__("Checking the title", "headsmith"), waiting, __("Publish without the check", "headsmith"), () => goAheadUnchecked());
  }

  // It checks once, as the pre-publish panel opens. The save checks the post as it is by then.
  function TitleBeforePublishing() {
    const title = data.useSelect((select) => textIn(select, titleField), []);
    const [answer, setAnswer] = useState(null);
    const { run, status } = useCall();
    useEffect(() => {
      if (title) run(async (signal) => setAnswer(await ask("check", { slot: "", text: title }, signal)));
    }, []);
    return h(Fragment, null, status, answer?.headline === title && h(CheckResult, { slot: "", answer }));
  }

  function Publishing() {
    const [heldSave, setHeld] = useState(null);
    useEffect(() => {
      setHeldSave = setHeld;
      return () => (setHeldSave = null);
    }, []);
    const isOnScreen = data.useSelect(post.isOnScreen, []);
    const panel = { title: __("Your title", "headsmith"), className: "headsmith", initialOpen: true };
    return h(Fragment, null, isOnScreen && h(PluginPrePublishPanel, panel, h(TitleBeforePublishing)), heldSave && h(Question, heldSave));
  }

  apiFetch.use(holdPublishing);
  plugins.registerPlugin("headsmith-publishing", { icon: "heading", render: Publishing });
})(window.wp, window.headsmith);
