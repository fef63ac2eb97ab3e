// The package's entry point. `types.d.ts` describes it.

import { Connection, prepareWorker } from "./connection.js";
import { openScan } from "./scan.js";

/** @import { Image, Lens } from "./types.js" */

/** The images so far. By its number, the worker knows the one that it has decoded last. */
let images = 0;

/**
 * @param {Connection} connection
 * @param {File} file
 * @returns {Promise<Image>}
 */
async function openImage(connection, file) {
  const source = { file, key: images++ };
  return {
    ...(await connection.call("openImage", [source])),
    edit: (edit) => connection.call("edit", [source, edit, null]),
    encode: (edit, name) => connection.call("edit", [source, edit, name]),
  };
}

/** @type {typeof import("./types.js").open} */
export async function open({ backend = "auto", onProgress } = {}) {
  const connection = new Connection(backend, await prepareWorker(), onProgress);
  /** @param {string} name */
  const method =
    (name) =>
    (/** @type {unknown[]} */ ...parameters) =>
      connection.call(name, parameters);
  const device = await connection.call("device", []);
  connection.backend = device.backend;
  /** @type {Lens} */
  const lens = {
    device,
    readPicture: method("readPicture"),
    openImage: (file) => openImage(connection, file),
    encodeTiff: method("encodeTiff"),
    encodePng: method("encodePng"),
    encodeFeatures: method("encodeFeatures"),
    phantom: method("phantom"),
    openScan: (source, options) => openScan(connection, source, options),
    rfft: method("rfft"),
    irfft: method("irfft"),
    complex: method("complex"),
    spectrum: method("spectrum"),
    blur: method("blur"),
    register: method("register"),
    kernel: method("kernel"),
    bank: method("bank"),
    sift: method("sift"),
    match: method("match"),
    warp: method("warp"),
    cancel: () => connection.cancel(),
    close: () => connection.close(),
  };
  return lens;
}
