// The post that this page was opened for.
//
// The editor's "current post" is not always that one: under "Edit original" it is a synced pattern,
// and it can be a template. So nothing here reads or changes the current post.

(function ({ data }, { id, type }) {
  const post = {
    id,
    edited: (select) => select("core").getEditedEntityRecord("postType", type, id) || {},
    saved: () => data.select("core").getRawEntityRecord("postType", type, id),
    edit: (edits, options) => data.dispatch("core").editEntityRecord("postType", type, id, edits, options),
    isOnScreen: (select) => select("core/editor").getCurrentPostId() === id,

    // Whether a call of apiFetch saves it. An autosave has another path.
    isSavedBy({ path, method }) {
      if (!path || !["POST", "PUT"].includes(method)) return false;
      const route = data.select("core").getEntityConfig("postType", type)?.baseURL;
      return path.split("?")[0] === `${route}/${id}`;
    },
  };

  window.headsmith = { ...window.headsmith, post };
})(window.wp, window.headsmithPage);
