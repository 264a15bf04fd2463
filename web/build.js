// Makes the API's types from its OpenAPI document, and bundles the pages into assets/web.
import { readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { compile } from "json-schema-to-typescript";

const openapi = await readFile("../schema/openapi.json", "utf8");
const { schemas } = JSON.parse(openapi.replaceAll("#/components/schemas/", "#/$defs/"), (key, value) =>
  // A description beside a reference would make a second type of it.
  value?.$ref ? { $ref: value.$ref } : key === "title" && typeof value === "string" ? undefined : value,
).components;
const options = { additionalProperties: false, unreachableDefinitions: true, bannerComment: "" };
await writeFile("src/types.ts", await compile({ type: "object", $defs: schemas }, "Api", options));

await build({
  entryPoints: { app: "src/main.tsx" },
  outdir: "../assets/web",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "safari16"],
  legalComments: "none",
  banner: { js: "/* The licences of the libraries in here are at /licenses.txt. */" },
});

const bundled = { preact: "LICENSE", "@preact/signals": "LICENSE", marked: "LICENSE" };
const notices = Object.entries(bundled).map(
  async ([name, file]) => `${name}\n\n${await readFile(`node_modules/${name}/${file}`, "utf8")}`,
);
await writeFile("../assets/web/licenses.txt", (await Promise.all(notices)).join("\n\n"));
