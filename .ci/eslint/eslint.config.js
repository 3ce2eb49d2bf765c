import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["services/**", "integrations/**"].map((each) => `${each}/*.js`), languageOptions: { globals: globals.browser } },
  { files: ["examples/**/*.js"], languageOptions: { globals: globals.node } },
];
