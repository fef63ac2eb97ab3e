// Opens the scan that the form describes: the visitor's files, or the one that a native process was started with.

import { command, stem } from "../../command.js";
import { Source } from "../../controls.js";
import { create, find, rounded } from "../../dom.js";
import { remembered } from "../../jobs.js";
import { phantomSize } from "../../samples.js";

/** @import { State } from "../../form.js" */
/** @import { Scan, ScanOptions } from "../../package/types.js" */
/** @import { Outcome, View } from "../../view.js" */
/**
 * @typedef {object} Opened
 * @property {Scan} scan
 * @property {Scan} whole the same with all its views
 * @property {string} name for its results' files
 * @property {(options: State, output: string) => string[]} commands those that write an output
 */

/** The fields that describe one scan, or whose values suit only one. */
const OF_SCAN = [
  "angles",
  "flat",
  "dark",
  "radians",
  "dataPath",
  "reverse",
  "tilt",
  "paganin",
  "energy",
  "distance",
  "weight",
  "beamHardening",
  "halfAcquisition",
  "pixelSize",
  "sourceToAxis",
  "sourceToDetector",
  "laminoAngle",
  "centerRow",
  "off",
];
/** A longer list, such as the angles, comes from a file of settings and has no flag. */
const LONGEST_LIST = 16;

/** @type {(state: State, names: string[]) => State} */
export const pick = (state, names) =>
  Object.fromEntries(names.filter((name) => name in state).map((name) => [name, state[name]]));

/**
 * The command forbids a correction with a flag of its own, such as `--no-remove-rings`, and takes most lists in one word.
 * @type {(options: State) => State}
 */
const asFlags = (options) =>
  Object.fromEntries(
    Object.entries(options).map(([name, value]) => {
      if (value === false) return [`no-${name}`, true];
      if (!Array.isArray(value) || ["flat", "dark"].includes(name)) return [name, value];
      return [name, value.length > 0 && value.length <= LONGEST_LIST && value.join()];
    }),
  );

/**
 * As the command is to have it. Loose files need no folder, and a name that reads as a number would be one.
 * @type {(source: string | number) => string | number}
 */
const asPath = (source) =>
  typeof source === "string"
    ? source.replace(/^FOLDER\//, "").replace(/^(?=[-+.\d]|inf|nan)/i, "./")
    : source;

/**
 * The runs of projections to leave out, so that `views` stay in even steps.
 * @param {number} count
 * @param {number} views
 * @returns {[number, number][]}
 */
function skipped(count, views) {
  if (!(Number.isInteger(views) && views >= 1 && views <= count))
    throw new Error(`“Views” must be a whole number from 1 to ${count}`);
  const kept = (/** @type {number} */ view) => Math.floor((view * count) / views);
  /** @type {[number, number][]} */
  const runs = Array.from({ length: views }, (_, view) => [kept(view) + 1, kept(view + 1)]);
  return runs.filter(([start, end]) => start < end);
}

/**
 * Says which files were used as what.
 * @param {View} view
 * @param {Scan} scan
 */
function showParts(view, { shape, source, parts }) {
  const range = parts.degrees?.map((it) => `${rounded(it, 5)}°`).join(" to ");
  const { unused } = source;
  const lines = {
    Frames: `${shape.join(" × ")} in ${source.input ?? "an array"}${parts.origin && ` (${parts.origin})`}`,
    Angles: range
      ? range + (source.angles ? `, from ${source.angles}` : "")
      : "none; even steps are fitted to the frames",
    Flat: parts.flat ?? "none",
    Dark: parts.dark ?? "none",
    Unused:
      unused.slice(0, 4).join(", ") + (unused.length > 4 ? ` and ${unused.length - 4} more` : ""),
  };
  for (const [term, text] of Object.entries(lines))
    if (text)
      find(view.form, ".parts", HTMLElement).append(create("dt", {}, term), create("dd", {}, text));
}

/**
 * What has served one scan does not hold for the next. What has been set since is meant for that.
 * @param {View} view
 * @param {State} used
 */
function forgetScan({ form }, used) {
  for (const control of form.querySelectorAll("[name]")) {
    const name = String(control.getAttribute("name"));
    const { value, checked } = /** @type {HTMLInputElement} */ (control);
    const hasServed =
      OF_SCAN.includes(name) &&
      (checked
        ? used[name]
        : Array.isArray(value)
          ? value === used[name]
          : String(value).trim() === String(used[name]));
    if (control.matches("lens-slider:not([value])")) Object.assign(control, { isAutomatic: true });
    else if (hasServed && control instanceof Source) control.show([]);
    else if (hasServed) Object.assign(control, { checked: false, value: "" });
  }
}

/**
 * `open` gives the scan of a state, and `served` hears that the state has given a result.
 * @param {View} view
 */
export async function opener(view) {
  const { lens } = view;
  const [{ given }, size] = [lens, phantomSize(lens)];
  const phantom = given
    ? undefined
    : new File([await lens.encodeTiff(await lens.phantom(size))], "phantom.tif");
  /** @type {State} */
  let used = {};
  if (phantom) view.picker("scan").show([phantom], true);
  view.picker("scan").addEventListener("input", () => forgetScan(view, used));
  // The views would be counted among those that the owner has chosen, but the command counts all.
  view.slider("views").hidden = ["skip", "projections", "split"].some(
    (name) => given?.source[name],
  );

  /** @type {(files: File[], flat: any, dark: any, angles: any, more: ScanOptions) => Promise<Scan>} */
  const openFiles = (files, flat, dark, angles, more) =>
    lens.openScan(files, { flat, dark, angles, ...more });
  const [openAll, openSome] = [remembered(openFiles), remembered(openFiles)];

  /** @type {(state: State, outcome: Outcome) => Promise<Opened>} */
  async function open(state, outcome) {
    const inputs = /** @type {const} */ ([
      given ? [] : state.scan,
      state.flat,
      state.dark,
      state.angles,
    ]);
    const datasets = pick(state, ["radians", "dataPath"]);
    view.tell("Reading the scan…");
    const whole = await openAll(...inputs, datasets);
    const [count] = whole.shape;
    outcome.drawings.push(() => {
      showParts(view, whole);
      view.slider("views").suggest(Math.min(8, count), count, count);
    });
    const skip = skipped(count, state.views ?? count);
    const scan = skip.length > 0 ? await openSome(...inputs, { ...datasets, skip }) : whole;

    const { input, flat, dark, angles } = scan.source;
    const own = {
      angles: angles ? asPath(angles) : state.angles,
      ...datasets,
      flat: flat.map(asPath),
      dark: dark.map(asPath),
      skip: skip.map((run) => run.join("..")),
    };
    const isSet = (/** @type {[string, any]} */ [, value]) =>
      value !== undefined && value.length !== 0;
    const source = {
      ...given?.source,
      ...Object.fromEntries(Object.entries({ ...own, skip: own.skip.join() }).filter(isSet)),
    };
    const first =
      inputs[0][0] === phantom && phantom ? [command("phantom", [], { size }, phantom.name)] : [];
    /** @type {Opened["commands"]} */
    const commands = (options, output) =>
      input
        ? [
            ...first,
            command("recon", [String(asPath(input))], asFlags({ ...source, ...options }), output),
          ]
        : [];
    const name =
      input === "FOLDER"
        ? stem(state.scan[state.scan.length >> 1].name).replace(/[-_. \d]+$/, "")
        : stem(input?.replace(/\/$/, "") ?? "");
    return { scan, whole, name: name || "scan", commands };
  }
  return {
    open,
    served: (/** @type {State} */ state) => (used = state.scan[0] === phantom ? {} : state),
  };
}
