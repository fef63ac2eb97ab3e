// One filter beside its response, its bank as a gallery, and the orientation map.

import { create, find, quoted } from "../dom.js";
import { paint, signedSpanOf, spanOf } from "../paint.js";
import { sample } from "../samples.js";
import { remembered, timed } from "../view.js";

/** @import { BankOptions, Grid, Kernel } from "../package/types.js" */
/** @import { View } from "../view.js" */
/** @typedef {BankOptions["kind"]} Kind */

const ORIENTATIONS = 8;
/** For each kind: the slider that its scale is, its scales, and its other sliders. */
const KINDS = {
  gabor: { scale: "period", scales: [4, 8, 16], others: ["sigma", "phase"] },
  dog: { scale: "sigma", scales: [1, 2, 4], others: [] },
  hmax: { scale: "size", scales: [7, 15, 23], others: ["gamma"] },
};
/** The bank takes the middle of a larger picture, since it gives 24 of them. */
const BANK_SIDE = 1024;
const THUMBNAIL_WIDTH = 256;

/**
 * @param {Grid} picture
 * @param {number} side
 * @returns {Grid}
 */
function middle({ data, shape: [rows, columns] }, side) {
  const [height, width] = [Math.min(rows, side), Math.min(columns, side)];
  const [part, first] = [
    new Float32Array(height * width),
    ((rows - height) >> 1) * columns + ((columns - width) >> 1),
  ];
  for (let y = 0; y < height; y++)
    part.set(data.subarray(first + y * columns).subarray(0, width), y * width);
  return { data: part, shape: [height, width] };
}

/**
 * @param {Grid} stack
 * @param {number} index
 * @returns {Grid}
 */
function page({ data, shape: [, height, width] }, index) {
  return {
    data: data.subarray(index * height * width).subarray(0, height * width),
    shape: [height, width],
  };
}

/**
 * @param {View} view
 * @param {Grid} picture
 * @param {Kind} kind
 */
async function showBank(view, picture, kind) {
  const { scale, scales } = KINDS[kind];
  const bank = await view.lens.bank(middle(picture, BANK_SIDE), {
    kind,
    scales,
    orientations: ORIENTATIONS,
  });
  view.viewer("orientation").show(bank.colours, { span: [0, 255] });
  const [count, span] = [
    bank.responses.shape[0],
    kind === "dog" ? signedSpanOf(bank.responses) : spanOf(bank.responses),
  ];
  const buttons = Array.from({ length: count }, (_, index) => {
    const [size, theta] = [
      scales[Math.floor(index / ORIENTATIONS)],
      ((index % ORIENTATIONS) * 180) / ORIENTATIONS,
    ];
    const response = page(bank.responses, index);
    // All kernels come at the size of the largest.
    const kernel = middle(
      page(bank.kernels, index),
      Math.ceil((bank.kernels.shape[1] * size) / Math.max(...scales)) | 1,
    );
    const onclick = () => {
      [view.slider(scale).value, view.slider("theta").value] = [size, theta];
      if (kind === "gabor") view.slider("sigma").value = 0.56 * size;
      view.update();
    };
    const title = `${scale} ${size}, angle ${theta}°`;
    const thumbnail = paint(response, span, Math.ceil(response.shape[1] / THUMBNAIL_WIDTH));
    return create(
      "button",
      { type: "button", title, ariaLabel: title, onclick },
      thumbnail,
      paint(kernel, signedSpanOf(kernel, 0)),
    );
  });
  find(view.section, ".gallery", HTMLElement).replaceChildren(...buttons);
}

/** @param {View} view */
export async function filters(view) {
  const pictures = await view.pictures(sample(view.lens, "town.tif"));
  const updateBank = remembered(showBank);

  view.compute = async () => {
    const [[picture], kind] = [pictures, /** @type {Kind} */ (view.choice("mode"))];
    const { scale, scales, others } = KINDS[kind];
    const values = [scale, ...others, "theta"].map((name) => [name, view.slider(name).value]);
    const kernel = await view.lens.kernel(
      /** @type {Kernel} */ ({ kind, normalize: "unit", ...Object.fromEntries(values) }),
    );
    const [response, milliseconds] = await timed(() => view.lens.convolve(picture, kernel));
    view.viewer("kernel").show(kernel, { span: signedSpanOf(kernel, 0) });
    view.viewer("response").show(response, { span: signedSpanOf(response) });
    await updateBank(view, picture, kind);

    const name = quoted(picture.name);
    view.report(
      `${kernel.shape.join(" × ")} taps on ${picture.shape.join(" × ")} in grey, in ${milliseconds.toFixed(0)} ms.` +
        (Math.max(...picture.shape) > BANK_SIDE
          ? ` The bank and the map show the middle ${BANK_SIDE} pixels.`
          : ""),
      `kernel ${kind} ${values.map(([flag, value]) => `--${flag} ${value}`).join(" ")} --normalize unit -o kernel.npy`,
      `filter ${name} --kernel kernel.npy -o response.npy`,
      `filter ${name} --bank ${kind} --scales ${scales} --orientations ${ORIENTATIONS} --orientation-map -o map.png`,
    );
  };
  view.onInput("mode theta period phase sigma size gamma");
  view.offerSaving("response");
}
