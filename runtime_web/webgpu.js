// Carries out the WebGPU device's requests. connection.h has the other end of their format.

const [DONE, OUT_OF_MEMORY, FAILED] = [0, 1, 2];
// Below this, sizes fit in 32 bits, even when rounded up.
const MOST_BYTES = 2 ** 30;
const UNIFORM_ALIGNMENT = 256;
const WANTED_LIMITS = [
  "maxBufferSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupStorageSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
];

const encode = (text) => new TextEncoder().encode(text);
const explain = (error) => `WebGPU failed: ${error.message}`;
const roundUp = (bytes, unit) => Math.ceil(bytes / unit) * unit;

function join(parts) {
  const whole = new Uint8Array(parts.reduce((bytes, part) => bytes + part.length, 0));
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  return whole;
}

/** Reads one request and submits its work. Nothing refers to the request's bytes afterwards. */
class Submission {
  // Each gives a promise of a part of the reply, or of nothing, once the work is submitted.
  results = [];
  // Copies and dispatches wait here until the size of their arguments is known.
  steps = [];
  uniforms = [];
  uniformBytes = 0;
  // A request that only makes a buffer or a pipeline can fail without harm to other data.
  onlyMakes = false;

  constructor(server, request) {
    Object.assign(this, { server, request, device: server.device, objects: server.objects });
    this.view = new DataView(request.buffer, request.byteOffset, request.length);
    const { describe, compile, create, destroy, write, copy, dispatch, read } = this;
    const handlers = [describe, compile, create, destroy, write, copy, dispatch, read];
    for (this.at = 0; this.at < request.length; ) handlers[this.word()].call(this);
    if (this.steps.length > 0) this.submit();
  }

  word() {
    return this.view.getUint32((this.at += 4) - 4, true);
  }

  object() {
    return this.objects.get(this.word());
  }

  list(item) {
    return Array.from({ length: this.word() }, item);
  }

  data(unit = 1) {
    const [bytes, start] = [this.word(), this.at];
    this.at += roundUp(bytes, 4);
    return this.request.subarray(start, start + roundUp(bytes, unit));
  }

  describe() {
    const { limits, adapterInfo: info } = this.device;
    const numbers = Uint32Array.of(
      !info.isFallbackAdapter,
      limits.maxComputeWorkgroupStorageSize,
      Math.min(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX),
      limits.maxComputeWorkgroupsPerDimension,
      limits.maxStorageBuffersPerShaderStage,
      Math.min(limits.maxStorageBufferBindingSize, MOST_BYTES),
      Math.min(limits.maxBufferSize, MOST_BYTES),
    );
    const name = `WebGPU ${info.vendor} ${info.device || info.architecture}`.trim();
    this.results.push(() => join([new Uint8Array(numbers.buffer), encode(name)]));
  }

  compile() {
    this.onlyMakes = true;
    const { device, objects } = this;
    const id = this.word();
    const types = [...this.list(() => (this.word() ? "storage" : "read-only-storage")), "uniform"];
    const module = device.createShaderModule({ code: new TextDecoder().decode(this.data()) });
    const visibility = GPUShaderStage.COMPUTE;
    const layout = device.createBindGroupLayout({
      entries: types.map((type, binding) => ({ binding, visibility, buffer: { type } })),
    });
    const made = device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
      compute: { module },
    });
    this.results.push(async () => void objects.set(id, { layout, pipeline: await made }));
  }

  create() {
    this.onlyMakes = true;
    const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
    const [id, size] = [this.word(), this.word()];
    this.objects.set(id, this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST }));
  }

  destroy() {
    const id = this.word();
    this.objects.get(id).destroy();
    this.objects.delete(id);
  }

  write() {
    const [buffer, offset, data] = [this.object(), this.word(), this.data(4)];
    this.device.queue.writeBuffer(buffer, offset, data);
  }

  copy() {
    const [from, offset, to, bytes] = [this.object(), this.word(), this.object(), this.word()];
    this.steps.push(() => this.outsidePass().copyBufferToBuffer(from, offset, to, 0, bytes));
  }

  dispatch() {
    const { layout, pipeline } = this.object();
    const groups = [this.word(), this.word(), this.word()];
    const slices = this.list(() => ({ buffer: this.object(), offset: this.word(), size: this.word() }));
    const [data, offset] = [this.data(), this.uniformBytes];
    this.uniforms.push([data, offset]);
    this.uniformBytes += roundUp(data.length, UNIFORM_ALIGNMENT);
    this.steps.push(() => {
      slices.push({ buffer: this.server.uniforms, offset, size: data.length });
      const entries = slices.map((resource, binding) => ({ binding, resource }));
      this.pass ??= this.encoder.beginComputePass();
      this.pass.setPipeline(pipeline);
      this.pass.setBindGroup(0, this.device.createBindGroup({ layout, entries }));
      this.pass.dispatchWorkgroups(...groups);
    });
  }

  read() {
    const [from, offset, size] = [this.object(), this.word(), this.word()];
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const staging = this.device.createBuffer({ size, usage });
    this.steps.push(() => this.outsidePass().copyBufferToBuffer(from, offset, staging, 0, size));
    this.results.push(async () => {
      await staging.mapAsync(GPUMapMode.READ);
      const bytes = new Uint8Array(staging.getMappedRange()).slice();
      staging.destroy();
      return bytes;
    });
  }

  outsidePass() {
    this.pass?.end();
    this.pass = null;
    return this.encoder;
  }

  submit() {
    const { device, server, uniformBytes: size } = this;
    if (size > (server.uniforms?.size ?? 0)) {
      server.uniforms?.destroy();
      const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
      server.uniforms = device.createBuffer({ size: 2 * size, usage });
    }
    if (size > 0) {
      const uniforms = new Uint8Array(size);
      for (const [data, offset] of this.uniforms) uniforms.set(data, offset);
      device.queue.writeBuffer(server.uniforms, 0, uniforms);
    }
    this.encoder = device.createCommandEncoder();
    for (const step of this.steps) step();
    device.queue.submit([this.outsidePass().finish()]);
  }
}

class Server {
  objects = new Map();
  // Set once work has been dropped, after which no buffer's contents can be trusted.
  failure = null;
  checked = Promise.resolve();

  constructor(device) {
    this.device = device;
    device.lost.then(({ reason, message }) => {
      this.failure ??= `the WebGPU device was lost (${message || reason}); restart Python to get a new one`;
    });
  }

  /** Takes all of `request` before it first awaits. The promise never rejects. */
  async serve(request) {
    const { device } = this;
    let [results, onlyMakes] = [[], false];
    device.pushErrorScope("validation");
    device.pushErrorScope("out-of-memory");
    try {
      const submission = new Submission(this, request);
      results = submission.results.map((start) => start());
      onlyMakes = submission.onlyMakes;
    } catch (error) {
      this.failure ??= explain(error);
    }
    const errors = Promise.allSettled([device.popErrorScope(), device.popErrorScope()]);
    this.checked = Promise.all([errors, this.checked]).then(([[memory, validity]]) => {
      const error = memory.value ?? validity.value;
      if (error && !onlyMakes) this.failure ??= explain(error);
      return error;
    });
    const [error, parts] = await Promise.all([this.checked, Promise.allSettled(results)]);
    if (!this.failure && error instanceof GPUOutOfMemoryError) return Uint8Array.of(OUT_OF_MEMORY);
    const refusal = error ?? parts.find((part) => part.status === "rejected")?.reason;
    const failure = this.failure ?? (refusal && explain(refusal));
    if (failure) return join([encode(failure), [FAILED]]);
    return join([...parts.map((part) => part.value ?? []), [DONE]]);
  }
}

/** A server for the best adapter of `gpu`, with that adapter's limits, or null if it has none. */
export async function open(gpu) {
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) return null;
  const requiredLimits = Object.fromEntries(WANTED_LIMITS.map((name) => [name, adapter.limits[name]]));
  return new Server(await adapter.requestDevice({ requiredLimits }));
}
