// A view's form, which is all of its state.

import { Files, Picker, Slider, Source } from "./controls.js";

/** @typedef {Record<string, any>} State The value of each control that is shown and filled in. */

/** @param {Element} control */
function labelOf(control) {
  return (
    control.getAttribute("label") ?? control.closest("label")?.querySelector("span")?.textContent
  );
}

/** @param {Element} control */
function valueOf(control) {
  if (control instanceof Slider || control instanceof Picker || control instanceof Source)
    return control.value;
  if (control instanceof HTMLSelectElement)
    return control.value && "boolean" in control.dataset ? control.value === "true" : control.value;
  if (!(control instanceof HTMLInputElement)) return undefined;
  if (control.type === "checkbox") return control.checked || undefined;
  const isNumber = control.type === "number" && (control.value || control.validity.badInput);
  return isNumber ? control.valueAsNumber : control.value.trim();
}

/**
 * @param {HTMLFormElement} form
 * @returns {State}
 */
export function read(form) {
  /** @type {State} */
  const state = {};
  for (const control of form.querySelectorAll("[name]")) {
    const value = control.closest("[data-for][hidden]") ? undefined : valueOf(control);
    if (Number.isNaN(value)) throw new Error(`“${labelOf(control)}” is not a number`);
    if (value !== undefined && value !== "") state[String(control.getAttribute("name"))] = value;
  }
  return state;
}

/**
 * Hides what the chosen modes have no use for. `data-for` has a list's name, and its values that have.
 * @param {HTMLElement} section
 */
export function showModes(section) {
  for (const element of section.querySelectorAll("[data-for]")) {
    const [name, ...values] = String(element.getAttribute("data-for")).split(" ");
    const list = /** @type {HTMLSelectElement} */ (section.querySelector(`[name=${name}]`));
    element.toggleAttribute("hidden", !values.includes(list.value));
  }
}

/**
 * Names the options of a message by their labels, or else as the command does.
 * @param {HTMLFormElement} form
 * @param {string} message
 */
export function spell(form, message) {
  /** @param {string} name */
  const label = (name) => {
    const control = form.querySelector(
      `[name="${name.replace(/-./g, (it) => it[1].toUpperCase())}"]`,
    );
    return control && `“${labelOf(control)}”`;
  };
  return message
    .replace(/`([a-z-]+)`/g, (_, name) => label(name) ?? `the command's --${name}`)
    .replace(/^invalid (\w+)/, (all, name) => label(name) ?? all)
    .replace(/\b[a-z]+[A-Z][a-zA-Z]*\b/g, (name) => label(name) ?? name);
}

/**
 * Gives files to the control that they were dropped on or whose picture they hit, else to the first. Several
 * pictures fill the pickers in turn.
 * @param {HTMLElement} section
 * @param {Element} target
 * @param {File[]} files
 */
export function drop(section, target, files) {
  const all = [...section.querySelectorAll("[name]")].filter((it) => it instanceof Files);
  const name = target.closest("[data-drop]")?.getAttribute("data-drop");
  const aimed = all.find((it) => it.contains(target) || it.getAttribute("name") === name) ?? all[0];
  if (aimed?.hasAttribute("folders") || aimed instanceof Source) aimed.take(files);
  else
    all
      .slice(all.indexOf(aimed))
      .forEach((picker, step) => picker.take(files.slice(step, step + 1)));
}
