// The time of each operation on this device, and how it compares with the CPU.

import { open } from "../package/index.js";
import { adapterName } from "../adapter.js";
import { create, find } from "../dom.js";
import { timed } from "../jobs.js";
import { phantomSize, sample } from "../samples.js";

/** @import { Grid, Lens, Picture } from "../package/types.js" */
/** @import { Compute, View } from "../view.js" */
/** @typedef {[name: string, run: () => Promise<ArrayLike<number>>]} Operation */

/** The first run compiles kernels. A third is made only where it is quick. */
const [RUNS, SLOW_MILLISECONDS] = [3, 200];
let matchings = 0;

/**
 * Both devices get the same inputs.
 * @param {Lens} lens
 * @param {Picture} picture
 * @param {Grid} sinogram
 * @returns {Promise<Operation[]>}
 */
async function operations(lens, picture, sinogram) {
  const size = picture.shape.join(" × ");
  // An open scan would keep its sinogram on the device.
  const slice = async () =>
    (await lens.openScan(sinogram, { angles: "0..180" })).slice({
      center: (sinogram.shape[1] - 1) / 2,
    });
  const numbers = async (/** @type {Promise<Grid>} */ grid) => (await grid).data;
  const spectrum = await lens.rfft(picture);
  const bank = () => lens.bank(picture, { kind: "gabor", scales: [4, 8, 16], orientations: 8 });
  const features = await lens.sift(picture);
  const ranks = async () => {
    const { keypoints } = await lens.sift(picture, { maxFeatures: 200 });
    // A place counts once, so that a further direction on one device does not shift all later ranks.
    return [...new Set(keypoints.filter((_, index) => index % 5 === 4))].slice(0, 50);
  };
  const marked = { ...features, descriptors: features.descriptors.slice() };
  const match = async () => {
    // Unless a descriptor differs, a call uses the last one's neighbours again.
    marked.descriptors[0] = ++matchings;
    return (await lens.match(marked, features)).homography ?? [];
  };
  return [
    [`Slice of ${sinogram.shape[1]}² from ${sinogram.shape[0]} angles`, () => numbers(slice())],
    [`FFT of ${size}`, () => numbers(lens.rfft(picture))],
    ["Product of two spectra", () => numbers(lens.complex("mul", spectrum, spectrum))],
    ["Blur at σ = 4", () => numbers(lens.blur(picture, { sigma: 4 }))],
    ["Bank of 24 Gabor filters", () => numbers(bank().then((it) => it.responses))],
    ["SIFT, by its 50 strongest places", ranks],
    ["Matching, by its homography", match],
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

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function device(view) {
  const { lens, section } = view;
  const isCpu = lens.device.backend === "cpu";
  const adapter = `${adapterName || lens.device.name}${lens.device.isHardwareGpu ? "" : ", in software"}`;
  find(section, ".adapter", HTMLElement).textContent = isCpu ? "The CPU, on one thread" : adapter;
  section.classList.toggle("on-cpu", isCpu);
  find(section, "button.measure", HTMLElement).onclick = () => view.update();
  const picture = await lens.readPicture(await sample(lens, "town.tif"));
  const sinogram = await lens.phantom(phantomSize(lens));

  /** @param {Lens} timedLens */
  const measureAll = async (timedLens) => {
    const all = await operations(timedLens, picture, sinogram);
    const rows = [];
    for (const [name, run] of all) {
      view.tell(`${name}${timedLens === lens ? "" : ", on the CPU"}`, rows.length / all.length);
      const [result, time] = await measure(run);
      rows.push({ name, result, time });
    }
    return rows;
  };
  return async ({ compare }, outcome) => {
    const own = await measureAll(lens);
    const cpu = compare ? await open({ backend: "cpu" }) : undefined;
    view.helper = cpu;
    const others = await (cpu && measureAll(cpu).finally(cpu.close));
    const rows = own.map(({ name, result, time }, index) => {
      const other = others?.[index];
      const cells = [
        time,
        other?.time ?? "–",
        other ? distance(result, other.result).toExponential(0) : "–",
      ];
      return create(
        "tr",
        {},
        create("th", { scope: "row" }, name),
        ...cells.map((text) => create("td", {}, text)),
      );
    });
    outcome.drawings.push(() => find(section, "tbody", HTMLElement).append(...rows));
    outcome.summary = "The command line has larger cases, and times them on the device alone.";
    outcome.commands.push("cubelens devices", "cubelens bench");
  };
}
