// The time of each operation on this device, and how it compares with the CPU.

import { open } from "../package/index.js";
import { adapterName } from "../adapter.js";
import { create, find } from "../dom.js";
import { PHANTOM_SIZE, sample } from "../samples.js";
import { timed } from "../view.js";

/** @import { Grid, Lens, Picture } from "../package/types.js" */
/** @import { View } from "../view.js" */
/** @typedef {[name: string, run: () => Promise<ArrayLike<number>>]} Operation */

/** The first run compiles kernels. A third is made only where it is quick. */
const [RUNS, SLOW_MILLISECONDS] = [3, 200];

/**
 * Both devices get the same inputs.
 * @param {Lens} lens
 * @param {Picture} picture
 * @param {Grid} sinogram
 * @returns {Promise<Operation[]>}
 */
async function operations(lens, picture, sinogram) {
  const [scan, size] = [await lens.openScan(sinogram), picture.shape.join(" × ")];
  const numbers = async (/** @type {Promise<Grid>} */ grid) => (await grid).data;
  const spectrum = await lens.rfft(picture);
  const bank = () => lens.bank(picture, { kind: "gabor", scales: [4, 8, 16], orientations: 8 });
  const features = await lens.sift(picture);
  const ranks = async () => {
    const { keypoints } = await lens.sift(picture, { maxFeatures: 200 });
    // A place counts once, so that a further direction on one device does not shift all later ranks.
    return [...new Set(keypoints.filter((_, index) => index % 5 === 4))].slice(0, 50);
  };
  return [
    [`Slice of ${PHANTOM_SIZE}² from ${sinogram.shape[0]} angles`, () => numbers(scan.slice())],
    [`FFT of ${size}`, () => numbers(lens.rfft(picture))],
    ["Product of two spectra", () => numbers(lens.complex("mul", spectrum, spectrum))],
    ["Blur at σ = 4", () => numbers(lens.blur(picture, { sigma: 4 }))],
    ["Bank of 24 Gabor filters", () => numbers(bank().then((it) => it.responses))],
    ["SIFT, by its 50 strongest places", ranks],
    [
      "Matching, by its homography",
      async () => (await lens.match(features, features)).homography ?? [],
    ],
  ];
}

/**
 * @param {Operation[1]} run
 * @returns {Promise<[ArrayLike<number>, string]>}
 */
async function measure(run) {
  let [result, best] = await timed(run);
  for (let count = 1; count < (best < SLOW_MILLISECONDS ? RUNS : 2); count++)
    best = Math.min(best, (await timed(run))[1]);
  return [result, `${best.toFixed(best < 100 ? 1 : 0)} ms`];
}

/**
 * @param {ArrayLike<number>} actual
 * @param {ArrayLike<number>} expected
 */
function distance(actual, expected) {
  let [error, size] = [0, 0];
  for (let index = 0; index < expected.length; index++) {
    error += (actual[index] - expected[index]) ** 2;
    size += expected[index] ** 2;
  }
  return Math.sqrt(error / size);
}

/** @param {View} view */
export async function device(view) {
  const { lens, section } = view;
  find(section, "[name=adapter]", HTMLOutputElement).value =
    (lens.device.backend === "wgpu" && adapterName) || lens.device.name;
  const [picture, sinogram] = [
    await lens.readPicture(await sample(view.lens, "town.tif")),
    await lens.phantom(PHANTOM_SIZE),
  ];
  const body = find(section, "tbody", HTMLTableSectionElement);
  /** @type {ArrayLike<number>[]} */
  const results = [];

  view.compute = async () => {
    view.report("Timing each operation…", "devices", "bench");
    body.replaceChildren();
    for (const [index, [name, run]] of (await operations(lens, picture, sinogram)).entries()) {
      const cells = ["…", "–", "–"].map((text) => create("td", {}, text));
      body.append(create("tr", {}, create("th", { scope: "row" }, name), ...cells));
      [results[index], cells[0].textContent] = await measure(run);
    }
    view.report(
      "The command line has larger cases, and times them on the device alone.",
      "devices",
      "bench",
    );
  };
  view.onClick("compare", async () => {
    const cpu = await open({ backend: "cpu" });
    try {
      for (const [index, [, run]] of (await operations(cpu, picture, sinogram)).entries()) {
        const [[expected, time], { cells }] = [await measure(run), body.rows[index]];
        [cells[2].textContent, cells[3].textContent] = [
          time,
          distance(results[index], expected).toExponential(0),
        ];
      }
    } finally {
      cpu.close();
    }
  });
}
