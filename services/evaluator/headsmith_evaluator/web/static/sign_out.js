// Signing out removes unpublished copy from the browser, which others may use.

import { forgetAll, keptStories } from "./stories.js";

document.getElementById("sign-out").addEventListener("submit", (event) => {
  const hasText = keptStories().some(({ fields }) => fields.body?.trim());
  if (hasText && !confirm("Signing out removes the desk’s articles from this browser. Sign out?")) event.preventDefault();
  else forgetAll();
});
