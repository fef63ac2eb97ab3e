// The package's entry point. `types.d.ts` describes it.

import { Connection, prepareWorker } from "./connection.js";
import { openScan } from "./scan.js";

/** @import { Grid, Image, Lens } from "./types.js" */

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

/**
 * @param {unknown} value
 * @returns {value is Image}
 */
function isImage(value) {
  return value instanceof Object && "grey" in value;
}

/** @type {typeof import("./types.js").open} */
export async function open({ backend = "auto", onProgress } = {}) {
  const connection = new Connection(backend, await prepareWorker(), onProgress);
  /** An image stands for its grey, unless the call says otherwise. @param {string} name */
  const method =
    (name) =>
    (/** @type {unknown[]} */ ...parameters) =>
      connection.call(
        name,
        parameters.map((it) => (isImage(it) ? it.grey : it)),
      );
  const device = await connection.call("device", []);
  connection.backend = device.backend;
  /** @type {Lens} */
  const lens = {
    device,
    readPicture: method("readPicture"),
    openImage: (file) => openImage(connection, file),
    encodeTiff: (/** @type {Grid & { hasAlpha?: boolean }} */ { data, shape, hasAlpha }) =>
      connection.call("encodeTiff", [{ data, shape, hasAlpha }]),
    encodePng: method("encodePng"),
    encodeFeatures: method("encodeFeatures"),
    phantom: method("phantom"),
    openScan: (source, options) => openScan(connection, source, options),
    rfft: method("rfft"),
    irfft: method("irfft"),
    complex: method("complex"),
    spectrum: method("spectrum"),
    blur: (picture, options) =>
      isImage(picture)
        ? picture.edit({ ...options, operation: "blur" })
        : method("blur")(picture, options),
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
