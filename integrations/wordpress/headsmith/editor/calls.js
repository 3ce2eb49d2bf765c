// The block editor's calls about the post. They go only to WordPress, which adds the nonce to each.

(function ({ apiFetch, components, element, i18n }, { draftFor, fingerprintFor, post }, { signInUrl }) {
  const { Button, Notice, Spinner } = components;
  const { createElement: h, useRef, useState } = element;
  const { __ } = i18n;

  const SIGNED_OUT = "headsmith_signed_out";

  // When apiFetch cannot renew a nonce, it throws the bare response to that attempt, which has no message.
  function explained(failure) {
    const hasNoNonce = failure?.code === "rest_cookie_invalid_nonce" || [400, 401, 403].includes(failure?.status);
    if (hasNoNonce || failure?.data?.status === 401) {
      return { code: SIGNED_OUT, message: __("Your WordPress sign-in has expired. Sign in again in another tab, and then try again here.", "headsmith") };
    }
    if (failure?.data?.status) return failure;
    return { message: __("WordPress did not answer. Check your connection, and try again.", "headsmith") };
  }

  async function call(route, fields, signal) {
    try {
      return await apiFetch({ path: `/headsmith/v1/posts/${post.id}/${route}`, method: "POST", data: fields, signal });
    } catch (failure) {
      throw explained(failure);
    }
  }

  // Sends the draft too. The answer has the fingerprint of the draft that it is about.
  async function ask(route, fields, signal) {
    const fingerprint = fingerprintFor(fields.slot);
    const answer = await call(route, { ...draftFor(fields.slot), ...fields, fingerprint }, signal);
    return { ...answer, fingerprint };
  }

  // One piece of work at a time, which can be cancelled, with its error.
  function useCall() {
    const controller = useRef(null);
    const [{ isBusy, error }, setState] = useState({});
    async function run(work) {
      const { signal } = (controller.current = new AbortController());
      setState({ isBusy: true });
      try {
        await work(signal);
        setState({});
      } catch (failure) {
        setState(signal.aborted ? {} : { error: failure });
      }
    }

    let status = null;
    if (isBusy) {
      const cancel = h(Button, { variant: "link", onClick: () => controller.current.abort() }, __("Cancel", "headsmith"));
      status = h("p", { role: "status" }, h(Spinner), __("Asking Headsmith…", "headsmith"), " ", cancel);
    } else if (error) {
      const signIn = h("a", { href: signInUrl, target: "_blank" }, __("Sign in", "headsmith"));
      status = h(Notice, { status: "error", onRemove: () => setState({}) }, error.message, " ", error.code === SIGNED_OUT && signIn);
    }

    // One that is off keeps the focus, unlike a disabled button.
    function button(variant, label, onClick, isOff = false) {
      if (isBusy || isOff) return h(Button, { variant, "aria-disabled": true }, label);
      return h(Button, { variant, onClick }, label);
    }
    return { run, isBusy, status, button };
  }

  window.headsmith = { ...window.headsmith, ask, call, SIGNED_OUT, useCall };
})(window.wp, window.headsmith, window.headsmithPage);
