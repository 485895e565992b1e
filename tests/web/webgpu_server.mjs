// A WebGPU port for native tests, on the standard streams. A request is its length, whether a reply
// is wanted, and its bytes. A reply is its length and its bytes. An empty request loses the device.
import { readSync, writeSync } from "node:fs";
import { open } from "../../runtime_web/webgpu.js";
import { installWebGpu } from "./dawn.mjs";

function transfer(call, stream, bytes) {
  for (let done = 0, count; done < bytes.length; done += count) {
    count = call(stream, bytes, done, bytes.length - done);
    if (count === 0) process.exit(0);
  }
  return bytes;
}

installWebGpu();
const server = await open(navigator.gpu);
for (;;) {
  const [length, wait] = new Uint32Array(transfer(readSync, 0, new Uint8Array(8)).buffer);
  if (length === 0 && !wait) server.device.destroy();
  const pending = server.serve(transfer(readSync, 0, new Uint8Array(length)));
  if (!wait) continue;
  const reply = await pending;
  transfer(writeSync, 1, new Uint8Array(Uint32Array.of(reply.length).buffer));
  transfer(writeSync, 1, reply);
}
