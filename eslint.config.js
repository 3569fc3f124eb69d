import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["out/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["internal/web/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      // Names come from the guest, so nothing may be parsed as markup.
      "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "outerHTML" }, { property: "insertAdjacentHTML" }],
    },
  },
  { files: ["agent/mark/node/*.js", "**/*.cjs"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
];
