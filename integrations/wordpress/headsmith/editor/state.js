// What the sidebar remembers, which outlasts its closing. Slots go by name, and "" is the title.

(function ({ data }, page) {
  const STORE = "headsmith";

  const first = {
    slot: "", // The one that is being written.
    model: null, // What Headsmith's model can do, once it has said.
    instructions: "",
    // These have an entry for each slot.
    keywords: {},
    lengths: {},
    answers: page.answers,
    checks: {},
    applied: page.applied, // The suggestion that the slot's text comes from.
    replaced: {}, // The values that the sidebar has replaced, the latest first.
  };

  const store = data.createReduxStore(STORE, {
    reducer: (state = first, { changes }) => (changes ? { ...state, ...changes } : state),
    actions: { update: (changes) => ({ type: "UPDATE", changes }) },
    selectors: { all: (state) => state },
  });
  data.register(store);

  const stateIn = (select) => select(STORE).all();
  const useSidebarState = () => data.useSelect(stateIn, []);
  const update = (changes) => data.dispatch(STORE).update(changes);
  const updateSlot = (name, slot, value) => update({ [name]: { ...stateIn(data.select)[name], [slot]: value } });

  window.headsmith = { ...window.headsmith, stateIn, update, updateSlot, useSidebarState };
})(window.wp, window.headsmithPage);
