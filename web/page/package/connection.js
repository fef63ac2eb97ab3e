// The page's end of a lens's worker.

/** @import { Progress } from "./types.js" */

/** @type {Promise<string> | undefined} */
let standalone;

/**
 * Vite's development server serves no file that is named only by a URL, if the package lies outside
 * the app or has been pre-bundled. There the worker starts from a copy that needs no other file.
 */
export function prepareWorker() {
  if (import.meta.hot) {
    standalone ??= import("./standalone.js").then(({ source }) =>
      URL.createObjectURL(new Blob([source], { type: "text/javascript" })),
    );
  }
  return standalone;
}

/** A worker that is started afresh after a fatal failure, such as a lost device. */
export class Connection {
  /** @type {Worker | undefined} */
  #worker;
  /** @type {{ resolve: (value: any) => void, reject: (error: Error) => void }[]} */
  #waiting = [];
  #isClosed = false;
  #url;
  #onProgress;
  /** What the worker's one open scan was opened with. @type {unknown[] | undefined} */
  scan;

  /**
   * @param {string} backend
   * @param {string | undefined} url from {@link prepareWorker}
   * @param {(progress: Progress) => void} [onProgress]
   */
  constructor(backend, url, onProgress) {
    this.backend = backend;
    this.#url = url;
    this.#onProgress = onProgress;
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
    const worker = this.#url
      ? new Worker(this.#url, { type: "module" })
      : new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => {
      if ("progress" in data) this.#onProgress?.(data.progress);
      else if ("fatal" in data) this.#fail(new Error(data.fatal));
      else if ("error" in data) this.#waiting.shift()?.reject(new Error(data.error));
      else this.#waiting.shift()?.resolve(data.result);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      this.#fail(new Error(event.message || "the worker cannot start"));
    };
    this.#worker = worker;
    // If this fails, so does the call behind it.
    this.call("open", [this.backend]).catch(() => {});
    return worker;
  }

  /** @param {Error} error */
  #fail(error) {
    if (this.#worker) this.#worker.onmessage = null;
    this.#worker?.terminate();
    this.#worker = this.scan = undefined;
    this.#waiting.splice(0).forEach(({ reject }) => reject(error));
  }

  cancel() {
    if (this.#waiting.length > 0) this.#fail(new DOMException("it was stopped", "AbortError"));
  }

  close() {
    this.#isClosed = true;
    this.#fail(new Error("the lens is closed"));
  }
}
