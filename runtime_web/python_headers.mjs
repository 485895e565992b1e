// Makes Pyodide's C headers: the host's, of the same minor version, with Pyodide's pyconfig.h.
// usage: node python_headers.mjs 313|314 HOST_INCLUDE_DIR OUT_DIR
import { cpSync, readFileSync, writeFileSync } from "node:fs";

const [version, source, target] = process.argv.slice(2);
const { loadPyodide } = await import(`pyodide${version}`);
const pyodide = await loadPyodide();
const values = JSON.parse(
  pyodide.runPython("import json, sysconfig; json.dumps(sysconfig.get_config_vars())"),
);
const macros = readFileSync(`${source}/pyconfig.h`, "utf8").matchAll(/^(?:\/\* )?#(?:define|undef) (\w+)/gm);
const lines = [...new Set(Array.from(macros, (match) => match[1]))]
  .filter((name) => values[name])
  .map((name) => `#define ${name} ${values[name]}\n`);
cpSync(source, target, { recursive: true, preserveTimestamps: true });
writeFileSync(`${target}/pyconfig.h`, `#pragma once\n#define _GNU_SOURCE 1\n${lines.join("")}`);
