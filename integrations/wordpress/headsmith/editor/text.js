// A title or an excerpt is HTML in WordPress, and plain text in Headsmith.

(function ({ htmlEntities }) {
  // As Text::of in PHP.
  function asText(html) {
    const withoutTags = html.replace(/<\/?[a-z][^<>]*>/gi, "");
    return htmlEntities.decodeEntities(withoutTags).replace(/\s+/g, " ").trim();
  }

  // Themes print it as it is. A lone "&" is safe, and reads better unescaped.
  const asHtml = (text) => text.replace(/&(?=#?\w+;)/g, "&amp;").replace(/</g, "&lt;");

  // In characters as a reader counts them, as Headsmith does.
  function lengthOf(text) {
    if (!Intl.Segmenter) return [...text].length;
    return [...new Intl.Segmenter().segment(text)].length;
  }

  window.headsmith = { ...window.headsmith, asHtml, asText, lengthOf };
})(window.wp);
