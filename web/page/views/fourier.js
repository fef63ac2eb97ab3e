// A picture, its spectrum, and what arithmetic on spectra makes of it.

import { quoted } from "../dom.js";
import { signedSpanOf, spanOf } from "../paint.js";
import { sample } from "../samples.js";
import { remembered, timed } from "../view.js";

/** @import { Border, Grid } from "../package/types.js" */
/** @import { Named, View } from "../view.js" */
/** @typedef {{ summary: string, commands: string[] }} Outcome */

/**
 * @param {View} view
 * @param {Named} picture
 * @param {string} mode
 * @returns {Promise<Outcome>}
 */
async function blur(view, picture, mode) {
  const [sigma, border] = [
    view.slider("sigma").value,
    /** @type {Border} */ (view.choice("border")),
  ];
  const result = await view.lens.blur(picture, { sigma, border, edges: mode === "edges" });
  view
    .viewer("result")
    .show(result, { span: mode === "edges" ? signedSpanOf(result) : spanOf(picture) });
  view.viewer("result-spectrum").show(await view.lens.spectrum(result));
  return {
    summary: "",
    commands: [`${mode} ${quoted(picture.name)} --sigma ${sigma} --border ${border} -o result.npy`],
  };
}

/**
 * @param {View} view
 * @param {Named[]} pictures
 * @returns {Promise<Outcome>}
 */
async function register(view, [a, b]) {
  const { shift, peak } = await view.lens.register(a, b);
  const [down, right] = shift;
  view.viewer("result").show(await view.lens.warp(a, [1, 0, right, 0, 1, down, 0, 0, 1], b.shape));
  return {
    summary: `A moves ${down.toFixed(2)} down and ${right.toFixed(2)} right onto B, with a peak of ${peak.toFixed(2)}. `,
    commands: [`register ${quoted(a.name)} ${quoted(b.name)}`],
  };
}

/**
 * @param {View} view
 * @param {Named[]} pictures
 * @param {"add" | "mul" | "div" | "correlate"} mode
 * @returns {Promise<Outcome>}
 */
async function combine(view, [a, b], mode) {
  const { lens } = view;
  const result = await lens.irfft(
    await lens.complex(mode, await lens.rfft(a), await lens.rfft(b)),
    a.shape[1],
  );
  view.viewer("result").show(result);
  const commands = [
    `fft ${quoted(a.name)} --real -o a.npy`,
    `fft ${quoted(b.name)} --real -o b.npy`,
    ...(mode === "correlate" ? ["complex conj b.npy -o b.npy"] : []),
    `complex ${mode === "correlate" ? "mul" : mode} a.npy b.npy -o c.npy`,
    `fft c.npy --real --inverse --length ${a.shape[1]} -o result.npy`,
  ];
  return { summary: "", commands };
}

/** @param {View} view */
export async function fourier(view) {
  const pictures = await view.pictures(
    sample(view.lens, "town.tif"),
    sample(view.lens, "town-shifted.tif", { right: 37, down: -21 }),
  );
  const showInputs = remembered(async (/** @type {Grid} */ a, /** @type {Grid} */ b) => {
    view.viewer("first").show(a);
    view.viewer("second").show(b);
    view.viewer("spectrum").show(await view.lens.spectrum(a));
  });

  view.compute = async () => {
    const [[a, b], mode] = [pictures, view.choice("mode")];
    await showInputs(a, b);
    const [{ summary, commands }, milliseconds] = await timed(() => {
      if (mode === "blur" || mode === "edges") return blur(view, a, mode);
      if (String(a.shape) !== String(b.shape)) {
        throw new Error(
          `A is ${a.shape.join(" × ")}, but B is ${b.shape.join(" × ")}; choose two of one size`,
        );
      }
      return mode === "register"
        ? register(view, pictures)
        : combine(view, pictures, /** @type {"add"} */ (mode));
    });
    view.report(
      `${summary}${a.shape.join(" × ")} in grey, in ${milliseconds.toFixed(0)} ms.`,
      ...commands,
    );
  };
  view.onInput("mode sigma border");
  view.offerSaving("result");
}
