// One filter beside its response, its bank as a gallery, and the orientation map.

import { command, stem } from "../command.js";
import { create, find, rounded } from "../dom.js";
import { cut, middle } from "../grids.js";
import { duration, remembered, timed } from "../jobs.js";
import { paint, signedSpanOf, spanOf } from "../paint.js";
import { sample } from "../samples.js";
import { describe, opener } from "./pictures.js";

/** @import { BankOptions, Edit, Grid, Image, Kernel } from "../package/types.js" */
/** @import { Compute, View } from "../view.js" */
/** @typedef {BankOptions["kind"]} Kind */

const ORIENTATIONS = 8;
/** For each kind: the slider that its scale is, its scales, and its other sliders. */
const KINDS = {
  gabor: { scale: "period", scales: [4, 8, 16, 32, 64], others: ["sigma", "phase"] },
  dog: { scale: "sigma", scales: [1, 2, 4, 8, 16], others: [] },
  hmax: { scale: "size", scales: [7, 15, 23], others: ["gamma"] },
};
/** The bank takes the middle of a larger picture, since it gives up to 40 of them. */
const BANK_SIDE = 1024;
const THUMBNAIL_WIDTH = 256;

/**
 * The orientation map, and a button for each filter.
 * @param {View} view
 * @param {Grid} picture
 * @param {Kind} kind
 */
async function runBank(view, picture, kind) {
  const { scale, scales } = KINDS[kind];
  const bank = await view.lens.bank(middle(picture, BANK_SIDE), {
    kind,
    scales,
    orientations: ORIENTATIONS,
  });
  const [count, span] = [
    bank.responses.shape[0],
    kind === "dog" ? signedSpanOf(bank.responses) : spanOf(bank.responses),
  ];
  const buttons = Array.from({ length: count }, (_, index) => {
    const [size, theta] = [
      scales[Math.floor(index / ORIENTATIONS)],
      ((index % ORIENTATIONS) * 180) / ORIENTATIONS,
    ];
    const response = cut(bank.responses, 0, index);
    // All kernels come at the size of the largest.
    const kernel = middle(
      cut(bank.kernels, 0, index),
      Math.ceil((bank.kernels.shape[1] * size) / Math.max(...scales)) | 1,
    );
    const onclick = () => {
      [view.slider(scale).value, view.slider("theta").value] = [size, theta];
      if (kind === "gabor") view.slider("sigma").value = 0.56 * size;
      view.update();
    };
    const title = `${scale} ${size}, angle ${theta}°`;
    const thumbnail = paint(response, span, {
      step: Math.ceil(response.shape[1] / THUMBNAIL_WIDTH),
    });
    return create(
      "button",
      { type: "button", title, ariaLabel: title, onclick },
      thumbnail,
      paint(kernel, signedSpanOf(kernel, 0)),
    );
  });
  const [angles, strengths] = [0, 1].map((part) => cut(bank.orientation, 0, part));
  /** @type {(x: number, y: number) => string} */
  const read = (x, y) => {
    const at = y * angles.shape[1] + x;
    return `${rounded(angles.data[at])}°, of strength ${rounded(strengths.data[at], 3)}`;
  };
  return { map: { grid: bank.colours, read }, buttons };
}

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function filters(view) {
  const open = opener(view, "a", await sample(view.lens, "town.tif"));
  const bankOf = remembered((/** @type {Grid} */ grey, /** @type {Kind} */ kind) =>
    runBank(view, grey, kind),
  );
  const respond = remembered(
    async (/** @type {Image} */ picture, /** @type {Kernel} */ options) => {
      const kernel = await view.lens.kernel(options);
      const [response, milliseconds] = await timed(() =>
        picture.edit({ operation: "convolve", kernel }),
      );
      return { kernel, response, milliseconds };
    },
  );

  return async (state, outcome) => {
    const picture = await open(state.a);
    outcome.pictures.picture = { grid: picture, ...picture.look };
    const kind = /** @type {Kind} */ (state.mode);
    const { scale, scales, others } = KINDS[kind];
    const values = {
      ...Object.fromEntries([scale, ...others, "theta"].map((name) => [name, state[name]])),
      normalize: "unit",
    };
    const { kernel, response, milliseconds } = await respond(
      picture,
      /** @type {Kernel} */ ({ kind, ...values }),
    );
    /** @type {Edit[]} */
    const [convolve, orient] = [
      { operation: "convolve", kernel },
      { operation: "orientation", kind, scales, orientations: ORIENTATIONS },
    ];
    const { map: shown, buttons } = await bankOf(picture.grey, kind);
    outcome.pictures.kernel = { grid: kernel, span: signedSpanOf(kernel, 0) };
    outcome.pictures.response = { grid: response, span: signedSpanOf(response) };
    outcome.pictures.orientation = { ...shown, span: [0, 255] };
    outcome.drawings.push(() => find(view.section, ".gallery", HTMLElement).append(...buttons));
    outcome.warnings.push(...response.warnings);
    outcome.summary = `${kernel.shape.join(" × ")} taps on ${describe(picture)}, in ${duration(milliseconds)}.`;
    if (Math.max(...picture.shape) > BANK_SIDE)
      outcome.summary += ` The bank and the map show the middle ${BANK_SIDE} pixels; a saved map has all.`;

    const [result, map] = [`${kind}.${state.format}`, "orientation.png"].map(
      (end) => `${stem(picture.name)}_${end}`,
    );
    outcome.commands.push(
      command(`kernel ${kind}`, [], values, "kernel.npy"),
      command("filter", [picture.name], { kernel: "kernel.npy" }, result),
      command(
        "filter",
        [picture.name],
        { bank: kind, scales: scales.join(), orientations: ORIENTATIONS, orientationMap: true },
        map,
      ),
    );
    outcome.files.result = { name: result, make: () => picture.encode(convolve, result) };
    outcome.files.map = { name: map, make: () => picture.encode(orient, map) };
  };
}
