// Runs the calls of one lens in order, off the page's thread.

import init, { Engine } from "./module.js";

/** @type {Engine} */
let engine;
let queue = Promise.resolve();

// CubeCL compiles a kernel at its first launch, and does not say so.
if (globalThis.GPUDevice) {
  const { prototype } = globalThis.GPUDevice;
  const create = prototype.createComputePipeline;
  prototype.createComputePipeline = function (descriptor) {
    postMessage({ progress: { stage: "compiling" } });
    return create.call(this, descriptor);
  };
}

/**
 * The memory of a result's typed arrays, which can be handed over instead of copied.
 * @param {unknown} value
 * @returns {ArrayBufferLike[]}
 */
function buffers(value) {
  if (ArrayBuffer.isView(value)) return [value.buffer];
  return value instanceof Object ? Object.values(value).flatMap(buffers) : [];
}

/**
 * @param {string} name
 * @param {unknown[]} parameters
 */
async function call(name, parameters) {
  if (name !== "open") return engine.call(name, parameters);
  await init();
  // After a panic the module's state is unknown, and its promise never settles.
  engine = await Engine.open(
    String(parameters[0]),
    (fatal) => postMessage({ fatal }),
    (stage, done, total) => postMessage({ progress: { stage, done, total } }),
  );
  return engine.call("device", []);
}

addEventListener("message", ({ data: { name, parameters } }) => {
  queue = queue.then(async () => {
    try {
      const result = await call(name, parameters);
      postMessage({ result }, { transfer: buffers(result) });
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      const isFatal = name === "open" || (error instanceof Error && error.name === "DeviceError");
      postMessage(isFatal ? { fatal: message } : { error: message });
    }
  });
});
