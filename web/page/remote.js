// The other engine: a native process that has one scan or volume open. `web/src/remote.rs` is its end.

import { openScan } from "./package/scan.js";

/** @import { Lens, Progress, VolumeShape } from "./package/types.js" */
/**
 * What the viewer was started with.
 * @typedef {Record<string, any>} Options
 * @typedef {{ input: string | null, volume: VolumeShape | null, source: Options, options: Options, storage: Options }} Given
 */

export const isRemote = "remote" in document.documentElement.dataset;
const POLL_MILLISECONDS = 250;

/** @type {(request: string) => Promise<ArrayBuffer>} */
async function post(body) {
  const response = await fetch("call", { method: "POST", body }).catch(() => {
    throw new Error("the viewer does not answer; it has ended, or its tunnel is closed");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}

/** In a notebook, the frame that holds the page carries its requests. */
const send = /** @type {{ send?: typeof post } | null} */ (frameElement)?.send ?? post;

/**
 * @param {{ id?: string, name: string, parameters?: unknown[], source?: unknown }} request
 * @returns {Promise<any>}
 */
async function ask(request) {
  const bytes = await send(JSON.stringify({ id: "", ...request }));
  const end = 4 + new DataView(bytes).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(bytes, 4, end - 4)));
  if ("error" in head) throw new Error(head.error);
  if (head.shape) return { ...head.result, shape: head.shape, data: new Float32Array(bytes, end) };
  return head.hasBytes ? new Uint8Array(bytes, end) : head.result;
}

/** It has the interface of the package's connection to a worker. */
class RemoteConnection {
  #queue = Promise.resolve();
  /** What rejects each call that is under way, by its id. @type {Map<string, (error: Error) => void>} */
  #waiting = new Map();
  #onProgress;
  /** @type {unknown[] | undefined} */
  scan;

  /** @param {(progress: Progress) => void} onProgress */
  constructor(onProgress) {
    this.#onProgress = onProgress;
  }

  /**
   * @param {string} name
   * @param {unknown[]} given
   * @returns {Promise<any>}
   */
  call(name, given) {
    const [id, parameters] = [String(Math.random()), name === "openScan" ? [] : given];
    const request = { id, name, parameters, source: this.scan?.[1] };
    return new Promise((resolve, reject) => {
      this.#waiting.set(id, reject);
      this.#queue = this.#queue.then(async () => {
        if (!this.#waiting.has(id)) return;
        this.#poll(id);
        await ask(request).then(resolve, reject);
        this.#waiting.delete(id);
      });
    });
  }

  /** @param {string} id */
  async #poll(id) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!this.#waiting.has(id)) return;
    const progress = await ask({ id, name: "progress" }).catch(() => null);
    if (progress && this.#waiting.has(id)) this.#onProgress(progress);
    this.#poll(id);
  }

  cancel() {
    const [running] = this.#waiting.keys();
    // If this fails, so does the next call.
    if (running) ask({ id: running, name: "cancel" }).catch(() => {});
    this.#waiting.forEach((reject) => reject(new DOMException("it was stopped", "AbortError")));
    this.#waiting.clear();
  }
}

/**
 * A lens that has only the calls on its scan, whatever files are named for that.
 * @param {(progress: Progress) => void} onProgress
 * @returns {Promise<Lens & { given: Given }>}
 */
export async function openRemote(onProgress) {
  const connection = new RemoteConnection(onProgress);
  /** @type {Partial<Lens> & { given: Given }} */
  const lens = {
    device: await ask({ name: "device" }),
    given: await ask({ name: "given" }),
    openScan: (_, options) => openScan(connection, [], options),
    cancel: () => connection.cancel(),
  };
  return /** @type {Lens & { given: Given }} */ (lens);
}
