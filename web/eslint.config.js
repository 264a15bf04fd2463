import js from "@eslint/js";
import ts from "typescript-eslint";

export default ts.config(
  { ignores: ["src/types.ts"] },
  js.configs.recommended,
  {
    files: ["pi-*.js", "opencode-*.js"],
    languageOptions: {
      globals: Object.fromEntries(
        ["process", "Buffer", "AbortController", "setTimeout", "clearTimeout", "setInterval", "clearInterval"].map(
          (name) => [name, false],
        ),
      ),
    },
  },
  {
    files: ["src/**"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
