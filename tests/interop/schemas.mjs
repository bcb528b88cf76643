// Prints the official JSON Schemas of MCP, which the conformance suite has in its bundle.
import { readFileSync } from "node:fs";
import { runInNewContext } from "node:vm";
import { parse } from "acorn";

const bundle = readFileSync(
  new URL("node_modules/@modelcontextprotocol/conformance/dist/index.js", import.meta.url), "utf8");

const schemas = parse(bundle, { ecmaVersion: "latest", sourceType: "module" }).body
  .flatMap((statement) => statement.declarations ?? [])
  .filter(({ init }) => init?.type === "ObjectExpression")
  .map(({ init }) => bundle.slice(init.start, init.end))
  .filter((source) => source.startsWith("{$schema:") && source.includes("JSONRPCMessage:"))
  .map((source) => runInNewContext(`(${source})`));

console.log(JSON.stringify(schemas));
