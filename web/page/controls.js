// The form's own elements. Each has a `value`, and fires `input` when the user has changed that.

import { create } from "./dom.js";

/**
 * A range with its number beside it, which takes any value that is typed. One that starts without a value
 * is automatic: it has none, and shows what a view suggests, until the user moves it.
 */
export class Slider extends HTMLElement {
  #number = create("input", { type: "number", step: "any" });
  #range = create("input", { type: "range" });
  isAutomatic = false;

  connectedCallback() {
    const label = this.getAttribute("label") ?? "";
    for (const name of ["min", "max", "step", "value"])
      this.#range.setAttribute(name, this.getAttribute(name) ?? "");
    this.#number.ariaLabel = this.#range.ariaLabel = label;
    this.#number.value = this.getAttribute("value") ?? "";
    this.isAutomatic = !this.hasAttribute("value");
    this.#range.oninput = () => (this.value = this.#range.valueAsNumber);
    this.#number.oninput = () => {
      this.isAutomatic = false;
      if (this.#number.value) this.#range.value = this.#number.value;
    };
    this.replaceChildren(create("span", { textContent: label }), this.#number, this.#range);
  }

  /** @returns {number | undefined} It is NaN while the number is half typed. */
  get value() {
    return this.isAutomatic ? undefined : this.#number.valueAsNumber;
  }

  /** @param {number} value */
  set value(value) {
    this.isAutomatic = false;
    this.#show(value);
  }

  /** @param {number} value */
  #show(value) {
    this.#number.value = this.#range.value = String(
      Number(value.toPrecision(this.#range.step === "any" ? 4 : 7)),
    );
  }

  /**
   * @param {number} min
   * @param {number} max
   * @param {number} [value] for an automatic one
   */
  suggest(min, max, value) {
    Object.assign(this.#range, { min, max, value: this.#number.value, disabled: min === max });
    if (this.isAutomatic && value !== undefined) this.#show(value);
  }
}

/** @type {(files: File[]) => string} */
function describe(files) {
  const names = [
    ...new Set(files.map((file) => (file.webkitRelativePath || file.name).replace(/\/.*/, "/"))),
  ];
  return names.length > 2 ? `${names[0]} and ${names.length - 1} more` : names.join(" and ");
}

/** Takes files, or with the attribute `folders` a folder too. */
export class Files extends HTMLElement {
  /** @type {File[]} */
  files = [];

  /** The buttons that open the browser's dialogs. */
  choosers() {
    const kinds = this.hasAttribute("folders") ? ["Files", "Folder"] : ["File"];
    return kinds.map((kind) => {
      const input = create("input", {
        type: "file",
        hidden: true,
        multiple: kind === "Files",
        webkitdirectory: kind === "Folder",
      });
      input.oninput = (event) => event.stopPropagation();
      input.onchange = () => {
        this.take([...(input.files ?? [])]);
        input.value = "";
      };
      const ariaLabel = `${kind} for ${this.getAttribute("label")}`;
      return create(
        "span",
        {},
        input,
        create("button", { type: "button", ariaLabel, onclick: () => input.click() }, `${kind}…`),
      );
    });
  }

  /** @param {File[]} files */
  take(files) {
    if (files.length === 0) return;
    this.show(files);
    this.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** @param {File[]} files */
  show(files) {
    this.files = files;
  }
}

/** A view's main input. It starts with a generated file, which it offers for download. */
export class Picker extends Files {
  #name = create("output");
  #link = create("a", { textContent: "Save this sample" });

  connectedCallback() {
    const hint = create("small", {
      textContent: this.getAttribute("hint") ?? "Drop a picture here",
    });
    this.replaceChildren(
      this.#name,
      hint,
      create("div", { className: "buttons" }, ...this.choosers()),
      this.#link,
    );
  }

  get value() {
    return this.files;
  }

  /** @param {File[]} files */
  show(files, isSample = false) {
    super.show(files);
    this.#name.value = `${this.getAttribute("label")}: ${describe(files)}`;
    URL.revokeObjectURL(this.#link.href);
    Object.assign(this.#link, {
      hidden: !isSample,
      download: files[0].name,
      href: URL.createObjectURL(files[0]),
    });
  }
}

/** Text, or files in its place. Typing gives the files up. */
export class Source extends Files {
  #text = create("input", { type: "text", spellcheck: false });

  connectedCallback() {
    const label = this.getAttribute("label") ?? "";
    Object.assign(this.#text, { ariaLabel: label, placeholder: this.getAttribute("hint") });
    this.#text.addEventListener("beforeinput", () => {
      if (this.files.length > 0) this.#text.select();
    });
    this.#text.oninput = () => (this.files = []);
    this.replaceChildren(create("span", {}, label), ...this.choosers(), this.#text);
  }

  /** @returns {File[] | string | number} The last with the attribute `numeric`. */
  get value() {
    const text = this.#text.value.trim();
    return this.files.length > 0
      ? this.files
      : text && this.hasAttribute("numeric")
        ? Number(text)
        : text;
  }

  /** @param {File[]} files */
  show(files) {
    super.show(files);
    this.#text.value = describe(files);
    if (files.length > 0) this.closest("details")?.setAttribute("open", "");
  }
}

customElements.define("lens-slider", Slider);
customElements.define("lens-picker", Picker);
customElements.define("lens-source", Source);
