// Where each slot's text goes: the post's title and excerpt, Yoast's two fields, or the clipboard.
//
// A field has `read(select)` and `write(value)` for its value as WordPress holds it, and converts
// that with `textOf(value, select)` and `valueOf(text)`.

(function ({ data, i18n }, { asHtml, asText, post }, { hasExcerpt }) {
  const { __ } = i18n;

  const YOAST = "yoast-seo/editor";

  const ofPost = (name) => ({
    read: (select) => post.edited(select)[name] ?? "",
    write: (value) => post.edit({ [name]: value }),
    textOf: asText,
    valueOf: asHtml,
  });

  // Yoast copies its store to the form that saves it. Its fields may hold variables, such as %%title%%.
  const ofYoast = (name) => ({
    read: (select) => select(YOAST)?.getSnippetEditorData()[name] ?? "",
    write: (value) => data.dispatch(YOAST).updateData({ [name]: value }),
    textOf(value, select) {
      const { title, excerpt } = post.edited(select);
      const variables = new Map(Object.entries({ title, excerpt, excerpt_only: excerpt }));
      return asText(value.replace(/%%([\w-]+)%%/g, (_, variable) => variables.get(variable) ?? ""));
    },
    valueOf: (text) => asHtml(text).replace(/%{2,}/g, "%"),
  });

  const title = {
    ...ofPost("title"),
    slot: "",
    label: __("Title", "headsmith"),
    yours: __("Your title", "headsmith"),
    use: __("Use as title", "headsmith"),
    check: __("Check my title", "headsmith"),
  };
  const excerpt = {
    ...ofPost("excerpt"),
    slot: "standfirst",
    label: __("Excerpt", "headsmith"),
    yours: __("Your excerpt", "headsmith"),
    use: __("Use as excerpt", "headsmith"),
    check: __("Check my excerpt", "headsmith"),
  };
  const seoTitle = {
    ...ofYoast("title"),
    slot: "seo",
    label: __("SEO title", "headsmith"),
    yours: __("Your SEO title", "headsmith"),
    use: __("Use as SEO title", "headsmith"),
    check: __("Check my SEO title", "headsmith"),
  };
  const description = {
    ...ofYoast("description"),
    slot: "description",
    label: __("Meta description", "headsmith"),
    yours: __("Your meta description", "headsmith"),
    use: __("Use as description", "headsmith"),
    check: __("Check my description", "headsmith"),
  };

  const LABELS = new Map([
    ["standfirst", __("Standfirst", "headsmith")],
    ["seo", seoTitle.label],
    ["description", description.label],
    ["push", __("Push alert", "headsmith")],
    ["social", __("Social post", "headsmith")],
    ["newsletter", __("Newsletter subject", "headsmith")],
  ]);

  function fieldsIn(select) {
    const fields = [title];
    if (hasExcerpt) fields.push(excerpt);
    if (select(YOAST)) fields.push(seoTitle, description);
    return fields;
  }

  const fieldFor = (select, slot) => fieldsIn(select).find((field) => field.slot === slot);
  const textIn = (select, field) => field.textOf(field.read(select), select);
  const keyphraseIn = (select) => select(YOAST)?.getFocusKeyphrase() ?? "";

  // The fields, and then the model's other slots.
  function slotOptions(select, model) {
    const options = fieldsIn(select).map(({ slot, label }) => ({ value: slot, label }));
    for (const slot of model?.slots ?? []) {
      if (!fieldFor(select, slot)) options.push({ value: slot, label: LABELS.get(slot) ?? slot });
    }
    return options;
  }

  window.headsmith = { ...window.headsmith, fieldFor, fieldsIn, keyphraseIn, slotOptions, textIn, titleField: title };
})(window.wp, window.headsmith, window.headsmithPage);
