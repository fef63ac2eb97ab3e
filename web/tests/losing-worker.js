// The package's worker, with a device that is destroyed once it has been opened.

import "../package/worker.js";

const { requestDevice } = GPUAdapter.prototype;
let device;
GPUAdapter.prototype.requestDevice = async function (descriptor) {
  return (device = await requestDevice.call(this, descriptor));
};
addEventListener("message", () => device?.destroy());
