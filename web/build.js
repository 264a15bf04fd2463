// Makes the API's types from its OpenAPI document, and bundles the pages into assets/web.
import { readFile, readdir, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";
import { compile } from "json-schema-to-typescript";

const openapi = await readFile("../schema/openapi.json", "utf8");
const { schemas } = JSON.parse(openapi.replaceAll("#/components/schemas/", "#/$defs/"), (key, value) =>
  // A description beside a reference would make a second type of it.
  value?.$ref ? { $ref: value.$ref } : key === "title" && typeof value === "string" ? undefined : value,
).components;
const options = { additionalProperties: false, unreachableDefinitions: true, bannerComment: "" };
const types = await compile({ type: "object", $defs: schemas }, "Api", options);
const agents = JSON.stringify(JSON.parse(openapi)["x-agents"]);
await writeFile("src/types.ts", `${types}\nexport const AGENTS = ${agents} as const;\n`);

const scripts = async () => (await readdir("../assets/web")).filter((name) => name.endsWith(".js")).sort();
for (const name of await scripts()) await rm(`../assets/web/${name}`);
await build({
  entryPoints: { app: "src/main.tsx", views: "src/styles/views.css" },
  splitting: true,
  outdir: "../assets/web",
  bundle: true,
  minify: true,
  format: "esm",
  target: ["es2022", "safari16"],
  legalComments: "none",
  banner: { js: "/* The licences of the libraries in here are at /licenses.txt. */" },
});
// The views' names hold a hash, so the program is told which there are.
await writeFile(
  "../assets/web/scripts.in",
  `&[\n${(await scripts()).map((name) => `script!("${name}"),\n`).join("")}]\n`,
);

const bundled = ["preact", "@preact/signals", "marked", "@dagrejs/dagre", "@dagrejs/graphlib"];
const notices = bundled.map(async (name) => `${name}\n\n${await readFile(`node_modules/${name}/LICENSE`, "utf8")}`);
await writeFile("../assets/web/licenses.txt", (await Promise.all(notices)).join("\n\n"));
