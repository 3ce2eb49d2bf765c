// The article as it stands in the browser, and a fingerprint that changes when its words do.

(function ({ blocks, data, htmlEntities }, { asText, post, stateIn }) {
  const SYNCED_PATTERN = /<!-- wp:block (\{.*?\}) \/-->/g;
  // Struck-out text is not read, and a block's attributes may hold words.
  const MERE_MARKUP = /<(?!\/?(?:s|del)\b)\/?[a-z][^<>]*>|<!-- \/?wp:[\w/-]+ -->/gi;

  function contentOf(record) {
    if (typeof record.content === "function") return record.content(record);
    if (record.blocks) return blocks.serialize(record.blocks);
    return record.content ?? "";
  }

  function patternId(attributes) {
    try {
      return JSON.parse(attributes).ref;
    } catch {
      return undefined; // It was mistyped in the code editor.
    }
  }

  // Puts `replace(tag, the pattern's content, whether that is unsaved)` in the place of each synced pattern.
  function withPatterns(select, content, replace, within = []) {
    return content.replace(SYNCED_PATTERN, (tag, attributes) => {
      const id = patternId(attributes);
      if (!id || within.includes(id)) return tag;
      const pattern = select("core").getEditedEntityRecord("postType", "wp_block", id) || {};
      const isUnsaved = select("core").hasEditsForEntityRecord("postType", "wp_block", id);
      return replace(tag, withPatterns(select, contentOf(pattern), replace, [...within, id]), isUnsaved);
    });
  }

  // An excerpt is no evidence for itself, and one that Headsmith wrote is no evidence for anything.
  function leadFor(select, slot) {
    const excerpt = post.edited(select).excerpt ?? "";
    const isHeadsmiths = asText(excerpt) === stateIn(select).applied.standfirst?.text;
    return slot === "standfirst" || isHeadsmiths ? "" : excerpt;
  }

  function partsOf(select, slot, replacePattern) {
    const record = post.edited(select);
    return {
      content: withPatterns(select, contentOf(record), replacePattern),
      excerpt: leadFor(select, slot),
      footnotes: record.meta?.footnotes ?? "",
      picture: record.featured_media ?? 0,
    };
  }

  // WordPress fills in the saved patterns, with the changes that this post makes to them.
  const draftFor = (slot) => partsOf(data.select, slot, (tag, content, isUnsaved) => (isUnsaved ? content : tag));

  // FNV-1a. The browser's own digests are not to be had on a page without HTTPS.
  function hashOf(text) {
    let hash = 0x811c9dc5;
    for (const character of text) hash = Math.imul(hash ^ character.codePointAt(0), 0x01000193);
    return `${text.length}-${hash >>> 0}`;
  }

  // It ignores what saving may change, such as "&" to "&amp;".
  function fingerprintIn(select, slot) {
    const { content, excerpt, footnotes, picture } = partsOf(select, slot, (tag, pattern) => tag + pattern);
    const words = [content, excerpt, footnotes.replace("[]", ""), picture].join("|").replace(MERE_MARKUP, "");
    return hashOf(htmlEntities.decodeEntities(words).replace(/\s+/g, " ").replace(/ ?\| ?/g, "|").trim());
  }

  const fingerprintFor = (slot) => fingerprintIn(data.select, slot);
  const useFingerprint = (slot) => data.useSelect((select) => fingerprintIn(select, slot), [slot]);

  window.headsmith = { ...window.headsmith, draftFor, fingerprintFor, useFingerprint };
})(window.wp, window.headsmith);
