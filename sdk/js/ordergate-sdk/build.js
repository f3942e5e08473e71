// Builds src/plugin.js or src/plugin.ts into the file that the argument names.

import { writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { componentize } from "componentize-qjs";
import { buildSync } from "esbuild";

/** @type {import("esbuild").BuildOptions & { write: false }} */
const options = {
  bundle: true,
  format: "esm",
  target: "es2023",
  write: false,
  keepNames: true,
  outfile: "out.js",
};

/** Whether the plugin exports `answer`. */
function seesAnswers() {
  const { metafile } = buildSync({ ...options, entryPoints: ["./src/plugin"], metafile: true });
  return metafile?.outputs["out.js"]?.exports.includes("answer") ?? false;
}

/** The whole program, with the author's own file and line for each of its lines at the end. */
function bundle() {
  const contents = `
    import host from "ordergate:plugin/host@1.1.0";
    import storage from "ordergate:plugin/storage@1.1.0";
    import http from "ordergate:plugin/http@1.1.0";
    import { gateway } from "./ordergate-sdk/contract";
    import { exportsOf } from "./ordergate-sdk/run";
    import * as plugin from "./src/plugin";
    gateway.imports = { host, storage, http };
    export const { guest, answers } = exportsOf(plugin, () => globalThis.ordergatePlaces);`;
  const stdin = { contents, resolveDir: "." };
  const built = buildSync({ ...options, stdin, external: ["ordergate:*"], sourcemap: "external" });
  const [map = "", program = ""] = built.outputFiles.map((file) => file.text);
  const source = new SourceMap(JSON.parse(map));
  const places = program.split("\n").map((line, number) => {
    const entry = source.findEntry(number, line.length - line.trimStart().length);
    const isOwn = "originalSource" in entry && !/^(ordergate-sdk|<)/.test(entry.originalSource);
    return isOwn ? `${entry.originalSource}:${entry.originalLine + 1}` : null;
  });
  return `${program}\nglobalThis.ordergatePlaces = ${JSON.stringify(places)};`;
}

try {
  const world = seesAnswers() ? "plugin-with-answers" : "plugin";
  const job = { witPath: "ordergate-sdk/wit", world, jsSource: bundle(), sync: true };
  writeFileSync(process.argv[2] ?? "plugin.wasm", (await componentize(job)).component);
} catch (error) {
  // esbuild has shown its own errors already.
  if (!Object(error).errors) console.error(Object(error).message);
  process.exitCode = 1;
}
