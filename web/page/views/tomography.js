// A scan's slice, with its sinogram and Fourier plane, or its whole volume in three cuts.

import { command, stem } from "../command.js";
import { Source } from "../controls.js";
import { create, find, rounded } from "../dom.js";
import { cut } from "../grids.js";
import { duration, remembered, timed } from "../jobs.js";
import { histogram, spanOf } from "../paint.js";
import { phantomSize } from "../samples.js";
import { PATIENCE } from "../view.js";

/** @import { State } from "../form.js" */
/** @import { Grid, Scan, ScanOptions, SliceOptions } from "../package/types.js" */
/** @import { Span } from "../paint.js" */
/** @import { Compute, Outcome, View } from "../view.js" */
/**
 * An open scan with its options, and how to write the command of an output.
 * @typedef {{ scan: Scan, options: SliceOptions, name: string, recon: (more: object, output: string) => string }} Job
 */

/** The controls that the centre depends on, and all that are the package's options of those names. */
const SEARCH = [
  "halfAcquisition",
  "pixelSize",
  "sourceToAxis",
  "sourceToDetector",
  "laminoAngle",
  "centerRow",
];
const OPTIONS = [
  "center",
  "auto",
  "reverse",
  "method",
  "filter",
  "iterations",
  "weight",
  "bin",
  "removeRings",
  "removeZingers",
  "normalizeDose",
  "tilt",
  "paganin",
  "energy",
  "distance",
  ...SEARCH,
];
/** The fields that describe one scan, or whose values suit only one. */
const OF_SCAN = [
  "radians",
  "dataPath",
  "reverse",
  "tilt",
  "paganin",
  "energy",
  "distance",
  "weight",
  ...SEARCH,
];
const CUTS = ["z", "y", "x"];

/** @type {(state: State, names: string[]) => State} */
const pick = (state, names) =>
  Object.fromEntries(names.filter((name) => name in state).map((name) => [name, state[name]]));

/**
 * The command forbids a correction with a flag of its own, such as `--no-remove-rings`.
 * @type {(options: State) => State}
 */
const asFlags = (options) =>
  Object.fromEntries(
    Object.entries(options).map(([name, value]) =>
      value === false ? [`no-${name}`, true] : [name, value],
    ),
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
    Frames: `${shape.join(" × ")} in ${source.input}${parts.origin && ` (${parts.origin})`}`,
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
 * The values that are black and white. The sliders follow the data until the user moves them.
 * @param {View} view
 * @param {State} state
 * @param {Outcome} outcome
 * @param {Grid} grid
 * @returns {Span}
 */
function windowOf(view, state, outcome, grid) {
  const [all, [low, high]] = [spanOf(grid, 0), spanOf(grid)];
  const { level = Number(rounded((low + high) / 2)), window = Number(rounded(high - low)) } = state;
  if (!(window > 0)) throw new Error("“Window” must be above 0");
  const span = /** @type {Span} */ (
    [level - window / 2, level + window / 2].map((it) => Number(rounded(it, 7)))
  );
  outcome.drawings.push(() => {
    view.slider("level").suggest(...all, level);
    view.slider("window").suggest((all[1] - all[0]) / 1000, 1.5 * (all[1] - all[0]), window);
    find(view.form, ".histogram", HTMLElement).append(histogram(grid, all, span));
  });
  return span;
}

/**
 * @param {View} view
 * @returns {(job: Job, state: State, outcome: Outcome) => Promise<void>}
 */
function slices(view) {
  const reconstruct = remembered(
    async (/** @type {Scan} */ scan, /** @type {SliceOptions} */ options) => {
      const sinogram = await scan.sinogram(options);
      const [slice, milliseconds] = await timed(() => scan.slice(options));
      const isDirect = ["gridding", "sinc"].includes(options.method ?? "gridding");
      const direct = isDirect
        ? undefined
        : await scan.slice({
            ...options,
            method: "gridding",
            iterations: undefined,
            weight: undefined,
          });
      return { sinogram, slice, direct, milliseconds, plane: await view.lens.spectrum(slice) };
    },
  );
  return async ({ scan, options, name, recon }, state, outcome) => {
    const { row = scan.shape[1] >> 1, format } = state;
    outcome.drawings.push(() => view.slider("row").suggest(0, scan.shape[1] - 1, row));
    const { sinogram, slice, direct, plane, milliseconds } = await reconstruct(scan, {
      ...options,
      row,
    });
    const span = windowOf(view, state, outcome, slice);
    outcome.pictures = {
      slice: { grid: slice, span },
      direct: { grid: direct, span },
      sinogram: { grid: sinogram },
      plane: { grid: plane },
    };
    outcome.warnings.push(...slice.warnings);
    outcome.summary = `Row ${row}, ${slice.shape.join(" × ")} from ${scan.shape[0]} views, in ${duration(milliseconds)}.`;

    const output = `${name}_row${row}.${format}`;
    outcome.commands.push(
      recon({ rows: `${row}..${row + 1}`, window: format === "png" && span.join("..") }, output),
    );
    const make = async () =>
      format === "png"
        ? view.lens.encodePng(slice, span)
        : (await scan.volume({ ...options, rows: [row, row + 1] })).toTiff();
    outcome.files.result = { name: output, make };
  };
}

/**
 * @param {View} view
 * @returns {(job: Job, state: State, outcome: Outcome) => Promise<void>}
 */
function volumes(view) {
  const reconstruct = remembered((/** @type {Scan} */ scan, /** @type {SliceOptions} */ options) =>
    timed(() => scan.volume(options)),
  );
  return async ({ scan, options, name, recon }, state, outcome) => {
    const [volume, milliseconds] = await reconstruct(scan, options);
    const span = windowOf(view, state, outcome, volume);
    CUTS.forEach((slider, axis) => {
      const len = volume.shape[axis];
      const place = state[slider] ?? len >> 1;
      outcome.drawings.push(() => view.slider(slider).suggest(0, len - 1, place));
      const isInside = Number.isInteger(place) && place >= 0 && place < len;
      outcome.pictures[`cut-${slider}`] = isInside
        ? { grid: cut(volume, axis, place), span }
        : { note: `${slider} is from 0 to ${len - 1}` };
    });
    outcome.warnings.push(...volume.warnings);
    outcome.summary = `${volume.shape.join(" × ")} from ${scan.shape[0]} views, in ${duration(milliseconds)}.`;
    const output = `${name}_volume.tif`;
    outcome.commands.push(recon({}, output));
    outcome.files.result = { name: output, make: async () => volume.toTiff() };
  };
}

/**
 * What was set for one scan does not hold for the next.
 * @param {View} view
 */
function forgetScan({ form }) {
  for (const control of form.querySelectorAll("[name]")) {
    if (control instanceof Source) control.show([]);
    else if (control.matches("lens-slider")) Object.assign(control, { isAutomatic: true });
    else if (OF_SCAN.includes(String(control.getAttribute("name"))))
      Object.assign(control, { checked: false, value: "" });
  }
}

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function tomography(view) {
  const { lens } = view;
  const size = phantomSize(lens);
  const phantom = new File([await lens.encodeTiff(await lens.phantom(size))], "phantom.tif");
  view.picker("scan").show([phantom], true);
  view.picker("scan").addEventListener("input", () => forgetScan(view));

  /** @type {(files: File[], flat: any, dark: any, angles: any, more: ScanOptions) => Promise<Scan>} */
  const open = (files, flat, dark, angles, more) =>
    lens.openScan(files, { flat, dark, angles, ...more });
  const [openAll, openSome] = [remembered(open), remembered(open)];
  const findCenter = remembered((/** @type {Scan} */ scan, /** @type {State} */ search) =>
    scan.findCenter(search),
  );
  const [showSlice, showVolume] = [slices(view), volumes(view)];
  /** @type {Scan | undefined} */
  let examined;

  return async (state, outcome) => {
    const began = performance.now();
    const inputs = /** @type {const} */ ([state.scan, state.flat, state.dark, state.angles]);
    const datasets = pick(state, ["radians", "dataPath"]);
    const options = pick(state, OPTIONS);
    view.tell("Reading the scan…");
    const all = await openAll(...inputs, datasets);
    const [count, , columns] = all.shape;
    outcome.drawings.push(() => {
      showParts(view, all);
      view.slider("views").suggest(Math.min(8, count), count, count);
    });
    const skip = skipped(count, state.views ?? count);
    // Few views may not tell the centre.
    if (skip.length > 0) {
      const { center, warnings } = await findCenter(all, pick(state, ["auto", ...SEARCH]));
      if (!("center" in options)) outcome.warnings.push(...warnings);
      options.center ??= center;
    }
    const scan = skip.length > 0 ? await openSome(...inputs, { ...datasets, skip }) : all;
    const { center, corrections, warnings } = await scan.examine(options);
    if (scan !== examined) view.patience = PATIENCE + performance.now() - began;
    examined = scan;
    outcome.corrections = corrections;
    outcome.warnings.push(...warnings);
    outcome.drawings.push(() =>
      view.slider("center").suggest(0, columns - 1, options.center ?? center),
    );

    view.tell(
      options.method === "tv" && !("weight" in options)
        ? "Choosing the weight, and iterating…"
        : "Reconstructing…",
    );
    const { input, flat, dark, angles } = scan.source;
    const source = {
      angles: angles ? asPath(angles) : state.angles,
      ...datasets,
      flat: flat.map(asPath),
      dark: dark.map(asPath),
      skip: skip.map((run) => run.join("..")).join() || undefined,
    };
    if (state.scan[0] === phantom)
      outcome.commands.push(command("phantom", [], { size }, phantom.name));
    /** @type {Job["recon"]} */
    const recon = (more, output) =>
      command(
        "recon",
        [String(asPath(input ?? ""))],
        { ...source, ...asFlags(options), ...more },
        output,
      );
    const name =
      input === "FOLDER"
        ? stem(state.scan[state.scan.length >> 1].name).replace(/[-_. \d]+$/, "")
        : stem(input ?? "");
    await (state.mode === "volume" ? showVolume : showSlice)(
      { scan, options, name: name || "scan", recon },
      state,
      outcome,
    );
  };
}
