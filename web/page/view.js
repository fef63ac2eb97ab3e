// What all views share. All that one shows, saves and complains of is derived from its form.

import { Picker, Slider } from "./controls.js";
import { create, find, fromTemplate, save } from "./dom.js";
import { droppedFiles } from "./dropped.js";
import { drop, read, showModes, spell } from "./form.js";
import { open } from "./package/index.js";
import { isRemote, openRemote } from "./remote.js";
import { Viewer } from "./viewer.js";

/** @import { State } from "./form.js" */
/** @import { Correction, Lens, Progress, Warning } from "./package/types.js" */
/** @import { Given } from "./remote.js" */
/** @import { Shown } from "./viewer.js" */
/** @typedef {(state: State, outcome: Outcome) => Promise<void>} Compute */

/** Stopping a job costs its worker, with the compiled kernels. So a new request waits this long for it. */
export const PATIENCE = 2000;

/** What follows from one state. After a failure, only the pictures and the drawings so far are shown. */
export class Outcome {
  /** By the viewer's id. @type {Record<string, Shown>} */
  pictures = {};
  /** They fill the elements of the class `derived`, and suggest values. @type {(() => void)[]} */
  drawings = [];
  /** The number that the user has come for, if it is one. */
  answer = "";
  summary = "";
  /** Each can be switched, by the form's list `off`. @type {(Correction & { isOn: boolean })[]} */
  corrections = [];
  /** @type {Warning[]} */
  warnings = [];
  /** @type {string[]} */
  commands = [];
  /** By the `data-save` of their buttons. One without a name is written by the engine, and gives words for that.
   * @type {Record<string, { name?: string, make: () => Promise<BlobPart> }>} */
  files = {};
  problem = "";
}

export class View {
  #queue = Promise.resolve();
  #jobs = 0;
  #isUpdateQueued = false;
  #isPaused = false;
  /** An update that is still queued is not to run. */
  #isStopped = false;
  #isSaving = false;
  /** When the running job began. */
  #began = 0;
  /** @type {number | undefined} */
  #deadline;
  /** What last had the focus. @type {EventTarget | null} */
  #focused = null;
  #outcome = new Outcome();
  /** @type {Compute} */
  #compute = async () => {};
  /** The milliseconds of {@link PATIENCE}, or more where a new worker has much to do again. */
  patience = PATIENCE;
  /** A second lens that the running job uses. @type {Lens | undefined} */
  helper;

  /**
   * Each view has a worker of its own, so that none waits for another.
   * @param {HTMLElement} section
   * @param {"auto" | "wgpu" | "cpu"} backend
   * @param {(view: View) => Promise<Compute>} start
   */
  static async open(section, backend, start) {
    /** @type {View | undefined} */
    let view;
    const onProgress = (/** @type {Progress} */ progress) => view && view.#showProgress(progress);
    const lens = await (isRemote ? openRemote(onProgress) : open({ backend, onProgress }));
    view = new View(section, lens);
    view.#compute = await start(view);
    view.#listen();
    view.update();
    return view;
  }

  /**
   * @param {HTMLElement} section
   * @param {Lens & { given?: Given }} lens
   */
  constructor(section, lens) {
    this.section = section;
    this.lens = lens;
    this.form = find(section, "form", HTMLFormElement);
    const results = find(section, ".results", HTMLElement);
    results.prepend(fromTemplate("outcome"));
    results.append(fromTemplate("command"));
  }

  #listen() {
    const { section, form } = this;
    form.onsubmit = (event) => event.preventDefault();
    form.addEventListener("input", ({ target }) =>
      this.update(target instanceof Element && target.closest("[data-display]") !== null),
    );
    document.addEventListener("focusin", ({ target }) => (this.#focused = target));
    document.addEventListener("pointerdown", () => (this.#focused = null));
    this.#button("stop").onclick = () => this.#stop();
    this.#button("again").onclick = () => this.update();
    this.#button("copy").onclick = () => this.#copy();
    for (const button of this.#savers())
      button.onclick = () => this.#save(button.dataset.save ?? "");
    for (const button of form.querySelectorAll("button")) {
      const sliders = button.dataset.automatic?.split(" ");
      if (!sliders) continue;
      button.onclick = () => {
        sliders.forEach((name) => (this.slider(name).isAutomatic = true));
        this.update(button.closest("[data-display]") !== null);
      };
    }
    document.addEventListener("drop", ({ target, dataTransfer }) => {
      if (isRemote || section.hidden || !dataTransfer || !(target instanceof Element)) return;
      droppedFiles(dataTransfer).then(
        (files) => drop(section, target, files),
        (error) => this.#complain(`the folder cannot be read: ${error.message}`),
      );
    });
  }

  /** @param {string} name */
  #button(name) {
    return find(this.section, `button.${name}`, HTMLButtonElement);
  }

  #savers() {
    return [...this.form.querySelectorAll("button")].filter((button) => button.dataset.save);
  }

  /**
   * Runs a job after the earlier ones. Meanwhile the results are marked as old, and none can be saved.
   * @param {() => Promise<void>} job
   */
  #run(job) {
    this.#jobs++;
    this.#showBusy();
    this.#queue = this.#queue.then(async () => {
      this.#began = performance.now();
      this.tell("Working…");
      const elapsed = find(this.section, ".elapsed", HTMLElement);
      const tick = () =>
        (elapsed.textContent = `${Math.round((performance.now() - this.#began) / 1000)} s`);
      const clock = setInterval(tick, 1000);
      elapsed.textContent = "";
      await job().catch((error) => this.#complain(error.message));
      clearInterval(clock);
      clearTimeout(this.#deadline);
      this.#deadline = undefined;
      this.#jobs--;
      this.#showBusy();
      if (this.#jobs === 0) this.#refocus();
    });
  }

  /** A control loses the focus while it is disabled, hidden or made anew. */
  #refocus() {
    const lost = this.#focused;
    const isLost =
      document.activeElement === document.body ||
      lost === this.#button("stop") ||
      lost === this.#button("again");
    if (!(lost instanceof HTMLElement) || !isLost || this.section.hidden) return;
    const own = lost.id ? document.getElementById(lost.id) : lost;
    for (const heir of [own, this.#button("again"), find(this.section, ".outcome", HTMLElement)]) {
      // A control that has just been hidden still has the focus until the next frame.
      if (heir === this.#button("stop") || heir?.hidden) continue;
      heir?.focus({ preventScroll: true });
      if (document.activeElement === heir) return;
    }
  }

  #showBusy() {
    const isBusy = this.#jobs > 0;
    this.section.ariaBusy = String(isBusy);
    this.#button("copy").disabled = isBusy || this.#outcome.commands.length === 0;
    for (const button of this.#savers())
      button.disabled = isBusy || !this.#outcome.files[button.dataset.save ?? ""];
  }

  /**
   * Derives all from the form. That is read when its turn comes, so requests in between drop out.
   * @param {boolean} [isDisplay] the change needs the work that is under way, which so is not stopped
   */
  update(isDisplay = false) {
    showModes(this.section);
    this.#isPaused = this.#isStopped = false;
    if (this.#jobs > 0 && !this.#isSaving && !isDisplay)
      this.#deadline ??= setTimeout(
        () => this.#cancel(),
        this.#began + this.patience - performance.now(),
      );
    if (this.#isUpdateQueued) return;
    this.#isUpdateQueued = true;
    this.#run(async () => {
      this.#isUpdateQueued = false;
      clearTimeout(this.#deadline);
      this.#deadline = undefined;
      this.#viewers().forEach((viewer) => viewer.classList.add("old"));
      const outcome = new Outcome();
      let isStopped = false;
      try {
        if (this.#isStopped) throw new DOMException("it was stopped", "AbortError");
        await this.#compute(read(this.form), outcome);
      } catch (error) {
        if (this.#isUpdateQueued) return;
        isStopped = error instanceof DOMException && error.name === "AbortError";
        outcome.problem = isStopped
          ? "Stopped."
          : error instanceof Error
            ? error.message
            : String(error);
        Object.assign(outcome, { answer: "", summary: "", commands: [], files: {} });
      }
      this.#button("again").hidden = !isStopped;
      this.#show(outcome);
    });
  }

  /**
   * Shows the pictures so far, before lesser ones are made. If the form has changed meanwhile, it ends the work instead
   * of letting those delay the next.
   * @param {Outcome} outcome
   */
  showSoFar(outcome) {
    for (const viewer of this.#viewers())
      if (viewer.id in outcome.pictures) viewer.show(outcome.pictures[viewer.id]);
    if (this.#isUpdateQueued) throw new DOMException("the form has changed", "AbortError");
  }

  #viewers() {
    return [...this.section.querySelectorAll("lens-viewer")].filter((it) => it instanceof Viewer);
  }

  /** @param {Outcome["corrections"][number]} correction */
  #switchFor({ kind, message, isOn }) {
    const list = find(this.form, "[name=off]", HTMLInputElement);
    const onchange = () => {
      const off = list.value.split(" ");
      // One may be off only because it comes with another.
      const kept = isOn
        ? [...off, kind]
        : off.includes(kind)
          ? off.filter((it) => it !== kind)
          : [];
      list.value = kept.join(" ");
      this.update();
    };
    const box = create("input", {
      type: "checkbox",
      id: `corrects-${kind}`,
      checked: isOn,
      onchange,
    });
    const words = `${isOn ? "Corrected" : "Not corrected:"} ${kind}${isOn ? ": " : ". If it is, "}${message}`;
    return create("li", {}, create("label", { className: "check" }, box, words));
  }

  #stop() {
    this.#isStopped = true;
    this.#cancel();
  }

  #cancel() {
    this.lens.cancel();
    this.helper?.cancel();
  }

  /** Stops its work, until it is resumed. */
  pause() {
    this.#isPaused ||= this.#jobs > 0;
    this.#stop();
  }

  resume() {
    if (this.#isPaused) this.update();
  }

  /** @param {Outcome} outcome */
  #show(outcome) {
    const { section } = this;
    this.#outcome = outcome;
    this.#viewers().forEach((viewer) => viewer.show(outcome.pictures[viewer.id] ?? {}));
    section.querySelectorAll(".derived").forEach((element) => element.replaceChildren());
    outcome.drawings.forEach((draw) => draw());
    this.#complain(outcome.problem);
    find(section, ".corrections", HTMLElement).replaceChildren(
      ...outcome.corrections.map((correction) => this.#switchFor(correction)),
    );
    const messages = new Set(outcome.warnings.map(({ message }) => spell(this.form, message)));
    find(section, ".warnings", HTMLElement).replaceChildren(
      ...[...messages].map((text) => create("li", {}, text)),
    );
    find(section, ".answer", HTMLElement).textContent = outcome.answer;
    find(section, ".summary", HTMLElement).textContent = outcome.summary;
    find(section, "code", HTMLElement).textContent = outcome.commands.join("\n");
  }

  /** @param {string} message */
  #complain(message) {
    find(this.section, ".problem", HTMLElement).textContent = spell(this.form, message);
  }

  /** @param {string} key */
  #save(key) {
    const { name, make } = this.#outcome.files[key];
    this.#isSaving = true;
    this.#run(async () => {
      this.#complain("");
      const made = await make().finally(() => (this.#isSaving = false));
      if (name) save(name, made);
      else find(this.section, ".answer", HTMLElement).textContent = spell(this.form, String(made));
    });
  }

  async #copy() {
    const button = this.#button("copy");
    try {
      await navigator.clipboard.writeText(this.#outcome.commands.join("\n"));
      button.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(find(this.section, "code", HTMLElement));
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }

  /** @param {Progress} progress */
  #showProgress(progress) {
    if (progress.stage === "compiling") this.tell("Compiling kernels for this size…");
    else if (progress.stage === "alignment")
      this.tell("Aligning the views…", progress.done / progress.total);
    else
      this.tell(
        `${progress.done} of ${progress.total} ${progress.stage}`,
        progress.done / progress.total,
      );
  }

  /**
   * Says what the running job does.
   * @param {string} text
   * @param {number} [share]
   */
  tell(text, share) {
    find(this.section, ".busy span", HTMLElement).textContent = text;
    const bar = find(this.section, "progress", HTMLProgressElement);
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  }

  /** @param {string} name */
  slider(name) {
    return find(this.form, `[name=${name}]`, Slider);
  }

  /** @param {string} name */
  picker(name) {
    return find(this.form, `[name=${name}]`, Picker);
  }
}
