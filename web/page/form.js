// A view's form, which is all of its state.

import { flagOf } from "./command.js";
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
 * Sets the controls of these names, and gives the values that have none.
 * @param {HTMLFormElement} form
 * @param {State} values
 * @returns {State}
 */
export function fill(form, values) {
  const lacksControl = (/** @type {[string, any]} */ [name, value]) => {
    const control = form.querySelector(`[name=${name}]`);
    return !control || !Object.assign(control, { value });
  };
  return Object.fromEntries(Object.entries(values).filter(lacksControl));
}

/**
 * Names the options of a message by their labels, or else as the command does.
 * @param {HTMLFormElement} form
 * @param {string} message
 */
export function spell(form, message) {
  /** @param {string} name */
  const label = (name) => {
    const control = form.querySelector(`[name="${name}"]`);
    return control && `“${labelOf(control)}”`;
  };
  return message
    .replace(/`([a-zA-Z]+)`/g, (_, name) => label(name) ?? `the command's ${flagOf(name)}`)
    .replace(/^invalid (\w+)/, (all, name) => label(name) ?? all);
}

/**
 * Gives files to the control that they were dropped on or whose picture they hit, else to one whose `takes` matches
 * their names, else to the first. Several pictures fill the pickers in turn.
 * @param {HTMLElement} section
 * @param {Element} target
 * @param {File[]} files
 */
export function drop(section, target, files) {
  const all = [...section.querySelectorAll("[name]")].filter((it) => it instanceof Files);
  const name = target.closest("[data-drop]")?.getAttribute("data-drop");
  const takes = (/** @type {Element} */ control) =>
    files.every((file) => new RegExp(control.getAttribute("takes") ?? "$.", "i").test(file.name));
  const hit = all.find((it) => it.contains(target) || it.getAttribute("name") === name);
  const aimed = hit instanceof Source ? hit : (all.find(takes) ?? hit ?? all[0]);
  if (aimed?.hasAttribute("folders") || aimed instanceof Source) aimed.take(files);
  else
    all
      .slice(all.indexOf(aimed))
      .forEach((picker, step) => picker.take(files.slice(step, step + 1)));
}
