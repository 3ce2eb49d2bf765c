// Has Headsmith read the draft while the editor is still looking at it, so that later calls are quicker.

(function ({ element }, { call, draftFor, useFingerprint }) {
  const { useEffect, useRef } = element;

  const AFTER_TYPING_MS = 5000; // Reading every draft would push other editors' articles out of the cache.

  // It is used in the open sidebar, so no draft is sent before the editor turns to Headsmith.
  function useReadAhead(slot) {
    const fingerprint = useFingerprint(slot);
    const hasJustOpened = useRef(true);
    useEffect(() => {
      // A failure here only makes the next call slower, and that call shows its own error.
      const send = () => call("read-ahead", draftFor(slot)).catch(() => null);
      const timer = setTimeout(send, hasJustOpened.current ? 0 : AFTER_TYPING_MS);
      hasJustOpened.current = false;
      return () => clearTimeout(timer);
    }, [fingerprint]);
  }

  window.headsmith = { ...window.headsmith, useReadAhead };
})(window.wp, window.headsmith);
