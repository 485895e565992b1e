// Runs the `vkcompile` command in Pyodide, from the wheel in dist/, on the current folder's files.
// usage: [PYTHON=313|314] [WITHOUT=webgpu|jspi] node pyodide.mjs ARGS...
import { globSync } from "node:fs";
import { installWebGpu, require } from "./dawn.mjs";

const { PYTHON: python = "313", WITHOUT: without } = process.env;
if (without !== "webgpu") installWebGpu();
const pyodide = await require(`pyodide${python}`).loadPyodide();
await pyodide.loadPackage(globSync(`${import.meta.dirname}/../../dist/*cp${python}*wasm32.whl`), {
  messageCallback() {},
});
pyodide.mountNodeFS("/host", process.cwd());
pyodide.FS.chdir("/host");
const program = `
import sys
from vkcompile.cli import main
sys.argv = ["vkcompile", *arguments]
try:
    status = main()
except SystemExit as stop:
    status = stop.code
sys.stdout.flush()
status or 0
`;
const globals = pyodide.toPy({ arguments: process.argv.slice(2) });
process.exit(await pyodide[without === "jspi" ? "runPython" : "runPythonAsync"](program, { globals }));
