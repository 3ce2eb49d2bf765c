// Keeps unpublished copy from the next person who uses this browser.

import { claimBrowser, forgetAll, keptStories } from "./desk/storage.js";

claimBrowser();

document.getElementById("sign-out").addEventListener("submit", (event) => {
  const hasText = keptStories().some(({ fields }) => fields.body?.trim());
  if (hasText && !confirm("Signing out removes your articles at the desk from this browser. Sign out?")) event.preventDefault();
  else forgetAll();
});
