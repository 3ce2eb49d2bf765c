// Building the desk's DOM nodes. Whatever comes from an article or a model is set as text, never as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...content) {
  const node = Object.assign(document.createElement(tag), { className, dir: "auto" });
  node.append(...content);
  return node;
}

export function button(label, onClick) {
  const node = Object.assign(element("button", "", label), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

// Setting the same value again would move the cursor.
export function setValue(field, value) {
  if (field.value !== value) field.value = value;
}

// Setting the same text again would have a screen reader repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawn = new WeakMap();

// Rebuilds a node's children only if the data has changed, so that they keep the focus.
export function drawFrom(node, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  node.replaceChildren(...build(data));
}
