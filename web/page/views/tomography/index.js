// A scan's slices, cuts and projections, or the cuts of a stored volume.

import { create, find } from "../../dom.js";
import { fill } from "../../form.js";
import { remembered } from "../../jobs.js";
import { PATIENCE } from "../../view.js";
import { cuts } from "./cuts.js";
import { projections, slices } from "./slices.js";
import { opener, pick } from "./source.js";

/** @import { State } from "../../form.js" */
/** @import { Correction, Scan, VolumeOptions, VolumeShape } from "../../package/types.js" */
/** @import { Compute, Outcome, View } from "../../view.js" */
/** @import { Opened } from "./source.js" */
/**
 * An open scan with its options, and what those make of it.
 * @typedef {object} Settled
 * @property {VolumeOptions} options
 * @property {VolumeOptions} [corrected] the options before any corrections were switched off, if some were
 * @property {VolumeShape} volume
 * @property {number} rows
 * @property {{ step?: number }} when
 * @typedef {Opened & Settled} Job
 * @typedef {(job: Job, state: State, outcome: Outcome) => Promise<void>} Show
 */

/** The controls that the centre depends on, and all that are the package's options of those names. */
const SEARCH = [
  "auto",
  "halfAcquisition",
  "pixelSize",
  "sourceToAxis",
  "sourceToDetector",
  "laminoAngle",
  "centerRow",
];
const OPTIONS = [
  "center",
  "reverse",
  "method",
  "filter",
  "iterations",
  "weight",
  "extend",
  "allowNegative",
  "bin",
  "removeRings",
  "removeZingers",
  "normalizeDose",
  "align",
  "beamHardening",
  "tilt",
  "paganin",
  "energy",
  "distance",
  ...SEARCH,
];

/**
 * The step of a time series that the form asks for.
 * @param {View} view
 * @param {VolumeShape} volume
 * @param {State} state
 * @param {Outcome} outcome
 */
function stepOf(view, { steps }, { step = 0 }, outcome) {
  outcome.drawings.push(() => {
    view.slider("step").hidden = !steps;
    view.slider("step").suggest(0, (steps ?? 1) - 1, step);
  });
  return steps ? { step } : {};
}

/**
 * Examines a scan, and leaves out the corrections that are switched off.
 * @param {View} view
 * @returns {(opened: Opened, options: State, state: State, outcome: Outcome) => Promise<Settled>}
 */
function settler(view) {
  const examine = (/** @type {Scan} */ scan, /** @type {State} */ options) => scan.examine(options);
  const [examineAll, examineSome] = [remembered(examine), remembered(examine)];
  const findCenter = remembered((/** @type {Scan} */ scan, /** @type {State} */ search) =>
    scan.findCenter(search),
  );

  return async ({ scan, whole }, corrected, state, outcome) => {
    // Few views may not tell the centre.
    if (scan !== whole && !("center" in corrected)) {
      const { center, warnings } = await findCenter(whole, pick(state, SEARCH));
      outcome.warnings.push(...warnings);
      corrected.center = center;
    }
    const all = await examineAll(scan, corrected);
    const off = all.corrections.filter(({ kind }) => state.off?.split(" ").includes(kind));
    const options = Object.assign({ ...corrected }, ...off.map(({ denial }) => denial));
    const { center, corrections, warnings, volume, rows } =
      off.length > 0 ? await examineSome(scan, options) : all;
    const byKind = (/** @type {Correction[]} */ some, /** @type {boolean} */ isOn) =>
      some.map((it) => /** @type {const} */ ([it.kind, { ...it, isOn }]));
    outcome.corrections = [
      ...new Map([...byKind(all.corrections, false), ...byKind(corrections, true)]).values(),
    ];
    outcome.warnings.push(...warnings);
    const slider = view.slider("center");
    outcome.drawings.push(() =>
      slider.suggest(Math.min(0, center), Math.max(center, scan.shape[2] - 1), center),
    );
    const when = stepOf(view, volume, state, outcome);
    return { options, corrected: off.length > 0 ? corrected : undefined, volume, rows, when };
  };
}

/**
 * The settings can be saved, and a native process can write the whole volume.
 * @param {Job} job
 * @param {State} state
 * @param {Outcome} outcome
 */
function offerFiles({ scan, options, name }, { output = `${name}.zarr` }, outcome) {
  // Loose files have no folder.
  const settings = async () => (await scan.config(options)).replaceAll('"FOLDER/', '"');
  const write = async () => {
    const { output: path, shape, warnings } = await scan.write(output, options);
    return [
      `Wrote ${shape.join(" × ")} to ${path}.`,
      ...warnings.map(({ message }) => `Warning: ${message}.`),
    ].join(" ");
  };
  Object.assign(outcome.files, {
    config: { name: `${name}.toml`, make: settings },
    written: { make: write },
  });
}

/**
 * @param {View} view
 * @param {string} name
 * @param {VolumeShape} volume
 * @returns {Promise<Compute>}
 */
async function storedVolume(view, name, volume) {
  view.section.classList.add("stored");
  fill(view.form, { mode: "volume" });
  const [scan, show] = [await view.lens.openScan([]), cuts(view)];
  const parts = find(view.form, ".parts", HTMLElement);
  return (state, outcome) => {
    outcome.drawings.push(() => parts.append(create("dt", {}, "Volume"), create("dd", {}, name)));
    const when = stepOf(view, volume, state, outcome);
    return show(
      { scan, whole: scan, name, commands: () => [], options: {}, volume, rows: 0, when },
      state,
      outcome,
    );
  };
}

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function tomography(view) {
  const { given } = view.lens;
  if (given?.volume) return storedVolume(view, given.input ?? "an array", given.volume);
  const fixed = fill(view.form, given?.options ?? {});
  const [{ open, served }, settle] = [await opener(view), settler(view)];
  /** @type {Record<string, Show>} */
  const modes = { slice: slices(view), volume: cuts(view), frames: projections(view) };
  /** @type {Scan | undefined} */
  let examined;

  return async (state, outcome) => {
    const began = performance.now();
    const opened = await open(state, outcome);
    const job = {
      ...opened,
      ...(await settle(opened, { ...fixed, ...pick(state, OPTIONS) }, state, outcome)),
    };
    // A new worker would have to examine the scan again, but a native process stops at no cost.
    if (job.scan !== examined)
      view.patience = given ? PATIENCE / 4 : PATIENCE + performance.now() - began;
    examined = job.scan;
    const output = find(view.form, "[name=output]", HTMLInputElement);
    outcome.drawings.push(() => (output.placeholder = `${job.name}.zarr`));
    view.tell("Reconstructing…");
    await modes[state.mode](job, state, outcome);
    offerFiles(job, state, outcome);
    served(state);
  };
}
