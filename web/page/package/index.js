// The package's entry point. `types.d.ts` describes it.

/** @import { Grid, Lens, Scan, ScanOptions } from "./types.js" */

/** A worker that is started afresh after a fatal failure, such as a lost device. */
class Connection {
  /** @type {Worker | undefined} */
  #worker;
  /** @type {{ resolve: (value: any) => void, reject: (error: Error) => void }[]} */
  #waiting = [];
  #isClosed = false;
  /** What the worker's one open scan was opened with. @type {unknown[] | undefined} */
  scan;

  /** @param {string} backend */
  constructor(backend) {
    this.backend = backend;
  }

  /**
   * @param {string} name
   * @param {unknown[]} parameters
   * @returns {Promise<any>}
   */
  call(name, parameters) {
    return new Promise((resolve, reject) => {
      if (this.#isClosed) throw new Error("the lens is closed");
      (this.#worker ?? this.#start()).postMessage({ name, parameters });
      this.#waiting.push({ resolve, reject });
    });
  }

  #start() {
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => {
      if ("fatal" in data) this.#fail(data.fatal);
      else if ("error" in data) this.#waiting.shift()?.reject(new Error(data.error));
      else this.#waiting.shift()?.resolve(data.result);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      this.#fail(event.message || "the worker cannot start");
    };
    this.#worker = worker;
    // If this fails, so does the call behind it.
    this.call("open", [this.backend]).catch(() => {});
    return worker;
  }

  /** @param {string} message */
  #fail(message) {
    this.#worker?.terminate();
    this.#worker = this.scan = undefined;
    this.#waiting.splice(0).forEach(({ reject }) => reject(new Error(message)));
  }

  close() {
    this.#isClosed = true;
    this.#fail("the lens is closed");
  }
}

/**
 * @param {Connection} connection
 * @param {File[] | Grid} source
 * @param {ScanOptions} [options]
 * @returns {Promise<Scan>}
 */
async function openScan(connection, source, options) {
  const opening = structuredClone([source, options]);
  const reopen = () => {
    connection.scan = opening;
    return connection.call("openScan", opening);
  };
  /** @param {string} name */
  const method =
    (name) =>
    async (/** @type {unknown[]} */ ...parameters) => {
      const reopened = connection.scan === opening ? undefined : reopen();
      return (await Promise.all([reopened, connection.call(name, parameters)]))[1];
    };
  return {
    ...(await reopen()),
    findCenter: method("findCenter"),
    sinogram: method("sinogram"),
    slice: method("slice"),
  };
}

/** @type {typeof import("./types.js").open} */
export async function open({ backend = "auto" } = {}) {
  const connection = new Connection(backend);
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
    encodeTiff: method("encodeTiff"),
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
    convolve: method("convolve"),
    bank: method("bank"),
    sift: method("sift"),
    match: method("match"),
    warp: method("warp"),
    close: () => connection.close(),
  };
  return lens;
}
