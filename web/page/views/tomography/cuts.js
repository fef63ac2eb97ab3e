// Three linked cuts through a volume, and a rendering of it. None of them needs the whole in memory.

import { duration, remembered, timed } from "../../jobs.js";
import { sampled } from "../../paint.js";
import { repaired } from "./slices.js";
import { windowOf } from "./window.js";

/** @import { State } from "../../form.js" */
/** @import { Grid, Rendering, Scan, VolumeOptions, VolumeShape } from "../../package/types.js" */
/** @import { Span } from "../../paint.js" */
/** @import { View } from "../../view.js" */
/** @import { Shown } from "../../viewer.js" */
/** @import { Show } from "./index.js" */

const AXES = ["z", "y", "x"];
const DEGREES_PER_PIXEL = 0.5;
/** The side of the rendering on a real GPU, and elsewhere. */
const SIDES = [640, 256];

/**
 * Values that stand for all of some grids.
 * @param {Grid[]} grids
 * @returns {Grid}
 */
function pooled(grids) {
  const data = Float32Array.from(grids.flatMap((grid) => [...sampled(grid)]));
  return { data, shape: [data.length] };
}

/**
 * A cut with the lines where the others cross it, which the pointer moves.
 * @param {View} view
 * @param {VolumeShape} volume
 * @param {number[]} places
 * @param {number} axis
 * @param {Grid} grid
 * @returns {Shown}
 */
function linked(view, volume, places, axis, grid) {
  const [names, crossing, shape] = [
    AXES.toSpliced(axis, 1),
    places.toSpliced(axis, 1),
    volume.shape.toSpliced(axis, 1),
  ];
  const [y, x] = crossing.map(
    (place, side) => ((place + 0.5) * grid.shape[side]) / shape[side] - 0.5,
  );
  return {
    grid,
    label: `Cut at ${AXES[axis]} = ${places[axis]}`,
    scale: { shape, pixel: volume.voxelSize?.toSpliced(axis, 1) },
    overlay(context) {
      context.strokeStyle = "#ffc82870";
      context.stroke(new Path2D(`M-0.5 ${y}h${grid.shape[1]}M${x} -0.5v${grid.shape[0]}`));
    },
    pick(column, row) {
      [view.slider(names[0]).value, view.slider(names[1]).value] = [row, column];
      view.update(true);
    },
  };
}

/**
 * @param {View} view
 * @param {State} state
 * @param {Span} window
 * @returns {Rendering}
 */
function renderingOf(
  view,
  { compositing, azimuth, elevation, threshold = 0, opacity },
  [low, high],
) {
  if (!(threshold < 1)) throw new Error("“Threshold” must be below 1");
  const side = SIDES[view.lens.device.isHardwareGpu ? 0 : 1];
  return {
    compositing,
    azimuth,
    elevation,
    opacity,
    side,
    window: [low + threshold * (high - low), high],
  };
}

/**
 * @param {View} view
 * @returns {Shown["turn"]}
 */
const turning = (view) => (right, down) => {
  const [azimuth, elevation] = [view.slider("azimuth"), view.slider("elevation")];
  azimuth.value = ((((azimuth.value || 0) - right * DEGREES_PER_PIXEL) % 360) + 360) % 360;
  elevation.value = Math.max(-90, Math.min(90, (elevation.value || 0) + down * DEGREES_PER_PIXEL));
  view.update(true);
};

/**
 * @param {View} view
 * @returns {Show}
 */
export function cuts(view) {
  const makers = AXES.map((_, axis) =>
    remembered(
      (
        /** @type {Scan} */ scan,
        /** @type {VolumeOptions} */ options,
        /** @type {number} */ place,
      ) => timed(() => scan.cut(axis, place, options)),
    ),
  );
  const render = remembered(
    (
      /** @type {Scan} */ scan,
      /** @type {VolumeOptions} */ options,
      /** @type {Rendering} */ rendering,
    ) => scan.render(rendering, options),
  );
  /** @type {Grid[]} */
  let grids = [];
  // The window stays as it is while the cuts and the time step move.
  const valuesOf = /** @type {(scan: Scan, options: VolumeOptions) => Promise<Grid>} */ (
    remembered(async () => pooled(grids))
  );

  return async (job, state, outcome) => {
    const { scan, volume, name } = job;
    const options = { ...job.options, ...job.when };
    const places = AXES.map((slider, axis) => state[slider] ?? volume.shape[axis] >> 1);
    const made = [];
    for (const [axis, make] of makers.entries()) {
      outcome.drawings.push(() =>
        view.slider(AXES[axis]).suggest(0, volume.shape[axis] - 1, places[axis]),
      );
      made.push(await make(scan, options, places[axis]));
    }
    grids = made.map(([grid]) => grid);
    const span = windowOf(view, state, outcome, await valuesOf(scan, job.options));
    grids.forEach(
      (grid, axis) =>
        (outcome.pictures[`cut-${AXES[axis]}`] = {
          ...linked(view, volume, places, axis, grid),
          span,
        }),
    );
    view.showSoFar(outcome);

    view.tell("Rendering…");
    const grid = await render(scan, options, renderingOf(view, state, span));
    outcome.pictures.rendering = { grid, span: [0, 1], turn: turning(view) };
    const time = duration(made.reduce((sum, [, milliseconds]) => sum + milliseconds, 0));
    outcome.summary = `Three cuts of ${volume.shape.join(" × ")}, in ${time}${repaired(made[1][0], outcome)}`;
    const { given } = view.lens;
    const output = given ? (state.output ?? `${name}.zarr`) : `${name}_volume.tif`;
    const storage = { ...given?.storage, window: given?.storage.window?.join("..") };
    outcome.commands.push(...job.commands({ ...job.options, ...storage }, output));
    if (!given)
      outcome.files.result = {
        name: output,
        make: async () => (await scan.volume(options)).toTiff(),
      };
  };
}
