// Bundles a plugin with the SDK, and makes a component of it: node build.mjs ENTRY ROLE WORLD OUT

import { readFile, writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { dirname, join } from "node:path";

import { componentize } from "@bytecodealliance/componentize-js";
import { _addPreopen } from "@bytecodealliance/preview2-shim/filesystem";
import { build } from "esbuild";

const [entry, role, witPath, out] = process.argv.slice(2);
const sourcePath = join(dirname(out), "bundle.js");

/** @returns {Promise<string>} */
async function bundle() {
  const contents = `import plugin from "./${entry}"; import * as roles from "./weir/exports.ts"; export const ${role} = roles.${role}(plugin);`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: ".", sourcefile: "weir/entry.js" },
    alias: { weir: "./weir" },
    external: ["weir:*"],
    bundle: true,
    format: "esm",
    target: "es2023",
    mainFields: ["module", "main"],
    platform: "neutral",
    sourcemap: "external",
    outfile: "bundle.js",
    write: false,
    logLevel: "warning",
  }).catch(() => process.exit(1));
  const [map, code] = outputFiles.map((it) => it.text);
  const places = new SourceMap(JSON.parse(map));
  const lines = code.split("\n").map((text, line) => {
    const found = places.findEntry(line, text.length);
    const isUsers = "originalSource" in found && !found.originalSource.startsWith("weir/");
    return isUsers ? `${found.originalSource}:${found.originalLine + 1}` : null;
  });
  return `${code}\nconst weirLines = ${JSON.stringify(lines)};\n`;
}

try {
  const code = await bundle();
  const world = await readFile(join(witPath, "world.wit"), "utf8");
  if (code.includes('"weir:plugin/http@') && !world.includes("weir:plugin/http@")) {
    throw new Error("`weir/http` needs `http: true` in weir-plugin.yaml");
  }
  await writeFile(sourcePath, code);
  // The part of ComponentizeJS that reads the world is itself sandboxed.
  _addPreopen("/", "/");
  const { component } = await componentize({ sourcePath, witPath, disableFeatures: ["http", "fetch-event"] });
  await writeFile(out, component);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}
