// Gives Node a browser's WebGPU names, by way of Dawn.
import { createRequire } from "node:module";

export const require = createRequire(new URL("../../runtime_web/", import.meta.url));

export function installWebGpu() {
  const { create, globals } = require("webgpu");
  Object.assign(globalThis, globals);
  navigator.gpu = create([]);
}
