// One slice with its sinogram and its Fourier plane, or one projection with a sinogram.

import { duration, remembered, timed } from "../../jobs.js";
import { windowOf } from "./window.js";

/** @import { State } from "../../form.js" */
/** @import { Repairs, Scan, SliceOptions } from "../../package/types.js" */
/** @import { Outcome, View } from "../../view.js" */
/** @import { Overlay } from "../../viewer.js" */
/** @import { Job, Show } from "./index.js" */

/** @type {<Result>(call: (scan: Scan, options: SliceOptions) => Promise<Result>) => typeof call} */
const latest = remembered;

/**
 * Tells of the samples that were replaced, and gives the end of a summary.
 * @param {Repairs} repairs
 * @param {Outcome} outcome
 */
export function repaired({ badPixels, warnings }, outcome) {
  outcome.warnings.push(...warnings);
  return badPixels > 0 ? `, with ${badPixels} bad pixels replaced.` : ".";
}

/**
 * The row that the form asks for, among so many.
 * @param {View} view
 * @param {number} rows
 * @param {State} state
 * @param {Outcome} outcome
 * @returns {number}
 */
function rowOf(view, rows, { row = rows >> 1 }, outcome) {
  outcome.drawings.push(() => view.slider("row").suggest(0, rows - 1, row));
  return row;
}

/**
 * What a slice is shown beside: itself with all corrections, or else by gridding if its method is iterative.
 * @param {Job} job
 * @returns {[label: string, options: SliceOptions] | undefined}
 */
function rivalOf({ options, corrected }) {
  if (corrected) return ["With all corrections", corrected];
  const direct = {
    iterations: undefined,
    weight: undefined,
    extend: undefined,
    allowNegative: undefined,
  };
  if (["gridding", "sinc"].includes(options.method ?? "gridding")) return undefined;
  return ["By gridding", { ...options, ...direct, method: "gridding" }];
}

/**
 * @param {View} view
 * @returns {Show}
 */
export function slices(view) {
  const sliceOf = latest((scan, options) => timed(() => scan.slice(options)));
  const planeOf = latest((scan, options) => scan.sliceSpectrum(options));
  const sinogramOf = latest((scan, options) => scan.sinogram(options));
  const otherOf = latest((scan, options) => scan.slice(options));

  return async (job, state, outcome) => {
    const { scan, volume, rows, when, name } = job;
    const row = rowOf(view, rows, state, outcome);
    const options = { ...job.options, ...when, row };
    const [slice, milliseconds] = await sliceOf(scan, options);
    const span = windowOf(view, state, outcome, slice);
    const scaled = (/** @type {typeof slice} */ grid) => ({
      grid,
      span,
      scale: { shape: grid.shape, pixel: volume.voxelSize?.slice(1) },
    });
    outcome.pictures.slice = scaled(slice);
    view.showSoFar(outcome);

    outcome.pictures.plane = { grid: await planeOf(scan, options) };
    view.showSoFar(outcome);
    // A grid of voxels has other slices than the detector has rows.
    const ofDetector = Math.floor(((row + 0.5) * scan.shape[1]) / rows);
    outcome.pictures.sinogram = { grid: await sinogramOf(scan, { ...options, row: ofDetector }) };
    const rival = rivalOf(job);
    if (rival)
      outcome.pictures.direct = {
        ...scaled(await otherOf(scan, { ...rival[1], ...when, row })),
        label: rival[0],
      };

    const from = `${slice.shape.join(" × ")} from ${outcome.pictures.sinogram.grid?.shape[0]} views`;
    outcome.summary = `Row ${row}, ${from}, in ${duration(milliseconds)}${repaired(slice, outcome)}`;
    const [output, window] = [
      `${name}_row${row}.${state.format}`,
      state.format === "png" ? span : undefined,
    ];
    outcome.commands.push(
      ...job.commands(
        { ...job.options, rows: `${row}..${row + 1}`, window: window?.join("..") },
        output,
      ),
    );
    outcome.files.result = { name: output, make: () => scan.encodeSlice(options, window) };
  };
}

/**
 * A line along a row of a picture.
 * @param {number} row
 * @param {number} width
 * @returns {Overlay}
 */
const marking = (row, width) => (context) => {
  context.strokeStyle = "#ffc828a0";
  context.stroke(new Path2D(`M-0.5 ${row}h${width}`));
};

/**
 * @param {View} view
 * @returns {Show}
 */
export function projections(view) {
  const frameOf = remembered((/** @type {Scan} */ scan, /** @type {number} */ frame) =>
    scan.projection(frame),
  );
  const sinogramOf = latest((scan, options) => scan.sinogram(options));
  /** @type {(name: string) => (x: number, y: number) => void} */
  const setting = (name) => (_, y) => {
    view.slider(name).value = y;
    view.update(true);
  };

  return async ({ scan, options, when }, state, outcome) => {
    const [[count, rows, columns], { frame = 0 }] = [scan.shape, state];
    const row = rowOf(view, rows, state, outcome);
    outcome.drawings.push(() => view.slider("frame").suggest(0, count - 1, frame));
    const grid = await frameOf(scan, frame);
    outcome.pictures.projection = {
      grid,
      overlay: marking(row, columns),
      pick: setting("row"),
      scale: { shape: grid.shape },
    };
    view.showSoFar(outcome);
    const sinogram = await sinogramOf(scan, { ...options, ...when, row });
    const linked = sinogram.shape[0] === count && {
      overlay: marking(frame, sinogram.shape[1]),
      pick: setting("frame"),
    };
    outcome.pictures.sinogram = { grid: sinogram, ...linked };
    outcome.summary = `Projection ${frame} of ${count} as it is stored, and the corrected sinogram of row ${row}.`;
  };
}
