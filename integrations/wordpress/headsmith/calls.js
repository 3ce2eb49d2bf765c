// The block editor's calls about the open post. They go only to WordPress, which adds the nonce to each.

(function ({ apiFetch, components, data, element, i18n }) {
  const { Button, Notice, Spinner } = components;
  const { createElement: h, useRef, useState } = element;
  const { __ } = i18n;

  const post = () => data.select("core/editor");

  async function ask(route, fields, signal) {
    const draft = { content: post().getEditedPostContent(), excerpt: post().getEditedPostAttribute("excerpt") ?? "" };
    const path = `/headsmith/v1/posts/${post().getCurrentPostId()}/${route}`;
    return apiFetch({ path, method: "POST", data: { ...draft, ...fields }, signal });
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

  window.headsmith = { ...window.headsmith, ask, useCall };
})(window.wp);
