// The form's own elements.

import { create } from "./dom.js";

/** A range with its number beside it, which takes any value that is typed. */
export class Slider extends HTMLElement {
  #number = create("input", { type: "number", step: "any" });
  #range = create("input", { type: "range" });
  #value = 0;

  connectedCallback() {
    const label = this.getAttribute("label") ?? "";
    for (const name of ["min", "max", "step", "value"])
      this.#range.setAttribute(name, this.getAttribute(name) ?? "");
    this.#number.ariaLabel = this.#range.ariaLabel = label;
    this.value = Number(this.getAttribute("value"));
    this.#range.oninput = () => (this.value = this.#range.valueAsNumber);
    this.#number.oninput = (event) => {
      // A number that is half typed is no request yet.
      if (Number.isNaN(this.#number.valueAsNumber)) event.stopPropagation();
      else this.#range.valueAsNumber = this.#value = this.#number.valueAsNumber;
    };
    this.replaceChildren(create("span", { textContent: label }), this.#number, this.#range);
  }

  get value() {
    return this.#value;
  }

  set value(value) {
    this.#value = Number(value.toPrecision(this.#range.step === "any" ? 4 : 7));
    this.#number.value = this.#range.value = String(this.#value);
  }

  /**
   * @param {number} min
   * @param {number} max
   */
  span(min, max) {
    Object.assign(this.#range, { min, max, value: this.#value, disabled: min === max });
    this.#number.disabled = min === max;
  }
}

/** Takes one picture, and offers the generated one that it starts with for download. */
export class Picker extends HTMLElement {
  #name = create("output");
  #link = create("a", { textContent: "Save this sample" });

  connectedCallback() {
    const hint = create("small", { textContent: "Drop or choose a picture" });
    const label = create(
      "label",
      { className: "drop" },
      create("input", { type: "file" }),
      this.#name,
      hint,
    );
    this.replaceChildren(label, this.#link);
  }

  /**
   * @param {File} file
   * @param {boolean} isSample
   */
  show(file, isSample) {
    this.#name.value = `${this.getAttribute("name")?.toUpperCase()}: ${file.name}`;
    URL.revokeObjectURL(this.#link.href);
    Object.assign(this.#link, {
      hidden: !isSample,
      download: file.name,
      href: URL.createObjectURL(file),
    });
  }
}

customElements.define("lens-slider", Slider);
customElements.define("lens-picker", Picker);
