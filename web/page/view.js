// What all views share: their form, their files, and running the newest request.

import { Picker, Slider } from "./controls.js";
import { find, fromTemplate, pngOf, save } from "./dom.js";
import { Viewer } from "./viewer.js";

/** @import { Lens, Picture } from "./package/types.js" */
/** @typedef {Picture & { name: string }} Named */

export class View {
  #queue = Promise.resolve();
  #jobs = 0;
  #isUpdateQueued = false;
  /** Recomputes what the form asks for. */
  compute = async () => {};

  /**
   * @param {HTMLElement} section
   * @param {Lens} lens
   */
  constructor(section, lens) {
    this.section = section;
    this.lens = lens;
    section.append(fromTemplate("outcome"));
    find(section, "form", HTMLFormElement).onsubmit = (event) => event.preventDefault();
    const copy = () =>
      navigator.clipboard.writeText(find(section, "code", HTMLElement).textContent);
    find(section, ".command button", HTMLElement).onclick = () => this.run(copy);
    section.addEventListener("input", () => this.#showMode());
    this.#showMode();
  }

  /** Hides what the chosen mode has no use for. */
  #showMode() {
    for (const element of this.section.querySelectorAll("[data-for]")) {
      element.toggleAttribute(
        "hidden",
        !element.getAttribute("data-for")?.split(" ").includes(this.choice("mode")),
      );
    }
  }

  /**
   * Runs a job after the earlier ones, and shows its failure.
   * @param {() => Promise<unknown>} job
   */
  run(job) {
    const problem = find(this.section, ".problem", HTMLElement);
    this.section.ariaBusy = String(++this.#jobs > 0);
    this.#queue = this.#queue.then(async () => {
      try {
        await job();
        problem.textContent = "";
      } catch (error) {
        problem.textContent = error instanceof Error ? error.message : String(error);
      }
      this.section.ariaBusy = String(--this.#jobs > 0);
    });
  }

  /** Asks for {@link compute}. It reads the form when its turn comes, so stale requests drop out. */
  update() {
    if (this.#isUpdateQueued) return;
    this.#isUpdateQueued = true;
    this.run(() => {
      this.#isUpdateQueued = false;
      return this.compute();
    });
  }

  /**
   * @param {string} summary
   * @param {string[]} commands
   */
  report(summary, ...commands) {
    find(this.section, ".summary", HTMLElement).textContent = summary;
    find(this.section, "code", HTMLElement).textContent = commands
      .map((it) => `cubelens ${it}`)
      .join("\n");
  }

  /** @param {string} name */
  slider(name) {
    return find(this.section, `[name=${name}]`, Slider);
  }

  /** @param {string} name */
  choice(name) {
    return find(this.section, `[name=${name}]`, HTMLSelectElement).value;
  }

  /** @param {string} id */
  viewer(id) {
    return find(this.section, `#${id}`, Viewer);
  }

  /**
   * @param {string} names
   * @param {() => void} listener
   */
  onInput(names, listener = () => this.update()) {
    for (const name of names.split(" "))
      find(this.section, `[name=${name}]`, Element).addEventListener("input", listener);
  }

  /**
   * @param {string} name
   * @param {() => Promise<unknown>} job
   */
  onClick(name, job) {
    find(this.section, `button[name=${name}]`, HTMLElement).onclick = () => this.run(job);
  }

  /**
   * Takes the files that are chosen in a zone or dropped on it. The first zone also takes those
   * that are dropped anywhere else.
   * @param {Element} zone
   * @param {(files: File[]) => Promise<void>} take
   */
  onFiles(zone, take) {
    const input = find(zone, "input", HTMLInputElement);
    /** @param {File[]} files */
    const start = (files) => files.length > 0 && this.run(() => take(files).then(this.compute));
    input.onchange = () => {
      start([...(input.files ?? [])]);
      input.value = "";
    };
    const isFirst = zone.contains(this.section.querySelector("[type=file]"));
    document.addEventListener("drop", ({ target, dataTransfer }) => {
      const aimed = target instanceof Element ? target.closest(".drop") : null;
      if (!this.section.hidden && (aimed ? zone.contains(aimed) : isFirst))
        start([...(dataTransfer?.files ?? [])]);
    });
  }

  /**
   * The pictures of the view's pickers, kept up to date. Several files at once fill them in turn.
   * @param {Promise<File>[]} samples
   */
  async pictures(...samples) {
    const pickers = [...this.section.querySelectorAll("lens-picker")].filter(
      (it) => it instanceof Picker,
    );
    /** @type {Named[]} */
    const pictures = [];
    /** @type {(index: number, file: File, isSample: boolean) => Promise<void>} */
    const load = async (index, file, isSample) => {
      pictures[index] = { ...(await this.lens.readPicture(file)), name: file.name };
      pickers[index].show(file, isSample);
    };
    for (const [first, picker] of pickers.entries()) {
      await load(first, await samples[first], true);
      this.onFiles(picker, async (files) => {
        for (const [step, file] of files.slice(0, pickers.length - first).entries())
          await load(first + step, file, false);
      });
    }
    return pictures;
  }

  /**
   * Lets the buttons `tiff` and `png` save a viewer's numbers, and what it shows of them.
   * @param {string} id
   */
  offerSaving(id) {
    const viewer = this.viewer(id);
    this.onClick(
      "tiff",
      async () => viewer.grid && save(`${id}.tif`, await this.lens.encodeTiff(viewer.grid)),
    );
    this.onClick(
      "png",
      async () => viewer.painted && save(`${id}.png`, await pngOf(viewer.painted)),
    );
  }
}

/**
 * Remembers the last result of a job, for as long as it is called with the same arguments.
 * @template {unknown[]} Arguments
 * @template Result
 * @param {(...parameters: Arguments) => Promise<Result>} job
 * @returns {(...parameters: Arguments) => Promise<Result>}
 */
export function remembered(job) {
  /** @type {{ parameters: Arguments, result: Result } | undefined} */
  let last;
  return async (...parameters) => {
    if (!last?.parameters.every((it, index) => it === parameters[index])) {
      last = { parameters, result: await job(...parameters) };
    }
    return last.result;
  };
}

/**
 * A job's result, and the milliseconds that it took.
 * @template Result
 * @param {() => Promise<Result>} job
 * @returns {Promise<[Result, number]>}
 */
export async function timed(job) {
  const start = performance.now();
  return [await job(), performance.now() - start];
}
