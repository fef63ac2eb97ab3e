// A picture, its spectrum, and what arithmetic on spectra makes of it.

import { command, stem } from "../command.js";
import { asChannels, asPages, cut } from "../grids.js";
import { duration, remembered, timed } from "../jobs.js";
import { signedSpanOf } from "../paint.js";
import { sample } from "../samples.js";
import { describe, opener, paths } from "./pictures.js";

/** @import { State } from "../form.js" */
/** @import { Edit, Grid, Lens } from "../package/types.js" */
/** @import { Compute, Outcome, View } from "../view.js" */
/** @import { Named } from "./pictures.js" */
/**
 * It does its work, and gives what shows that with the files of a format.
 * @typedef {(lens: Lens, pictures: Named[], state: State) => Promise<(format: string, outcome: Outcome) => void>} Operation
 */

/** @type {Operation} */
async function blur(lens, [a], { mode, sigma, border }) {
  /** @type {Edit} */
  const edit = { operation: "blur", sigma, border, edges: mode === "edges" };
  const result = await a.edit(edit);
  const spectrum = await lens.spectrum(cut(result, 2, 0));
  return (format, outcome) => {
    outcome.pictures.result = {
      grid: result,
      ...(edit.edges ? { span: signedSpanOf(result) } : a.look),
    };
    outcome.pictures["result-spectrum"] = { grid: spectrum };
    outcome.warnings.push(...result.warnings);
    const name = `${stem(a.name)}_${mode}.${format}`;
    outcome.commands.push(command(mode, [a.name], { sigma, border }, name));
    outcome.files.result = { name, make: () => a.encode(edit, name) };
  };
}

/** @type {Operation} */
async function register(lens, [a, b]) {
  const { shift, peak, sure, warnings } = await lens.register(a.grey, b.grey);
  /** @type {Edit} */
  const edit = { operation: "shift", shift };
  const moved = await a.edit(edit);
  return (format, outcome) => {
    outcome.pictures.result = { grid: moved, ...a.look };
    outcome.warnings.push(...warnings);
    const [down, right] = shift.map((it) => it.toFixed(2));
    outcome.answer = `${sure ? "A moves" : "It is unsure that A moves"} ${down} down and ${right} right onto B, with a peak of ${peak.toFixed(2)}.`;
    const name = `${stem(a.name)}_moved.${format}`;
    outcome.commands.push(command("register", paths(a, b), {}, name));
    outcome.files.result = { name, make: () => a.encode(edit, name) };
  };
}

/** @type {Operation} Each channel by itself, which the file has as a page. */
async function combine(lens, [a, b], { mode }) {
  const [, length, channels] = a.shape;
  if (channels !== b.shape[2])
    throw new Error(`A has ${channels} channels, but B has ${b.shape[2]}`);
  /** @type {Grid[]} */
  const planes = [];
  for (let channel = 0; channel < channels; channel++) {
    const [first, second] = await Promise.all(
      [a, b].map((it) => lens.rfft(cut(it.flattened ?? it, 2, channel))),
    );
    planes.push(await lens.irfft(await lens.complex(mode, first, second), length));
  }
  const grid = asChannels(a.hasAlpha ? planes.slice(0, -1) : planes);
  return (_, outcome) => {
    outcome.pictures.result = { grid };
    const name = `${stem(a.name)}_${mode}.tif`;
    const [first, second] = ["spectrum_a.npy", "spectrum_b.npy"];
    outcome.commands.push(
      ...paths(a, b).map((path, side) =>
        command("fft", [path], { real: true }, [first, second][side]),
      ),
      ...(mode === "correlate" ? [command("complex conj", [second], {}, second)] : []),
      command(`complex ${mode === "correlate" ? "mul" : mode}`, [first, second], {}, first),
      command("fft", [first], { real: true, inverse: true, length }, name),
    );
    outcome.files.result = { name, make: () => lens.encodeTiff(asPages(planes)) };
  };
}

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function fourier(view) {
  const { lens } = view;
  const openA = opener(view, "a", await sample(lens, "town.tif"));
  const openB = opener(view, "b", await sample(lens, "town-shifted.tif", { right: 37, down: -21 }));
  const spectrum = remembered((/** @type {Grid} */ grey) => lens.spectrum(grey));
  const operate = remembered(
    (/** @type {Named} */ a, /** @type {Named} */ b, /** @type {State} */ settings) => {
      const operation = b ? (settings.mode === "register" ? register : combine) : blur;
      return timed(() => operation(lens, [a, b], settings));
    },
  );

  return async (state, outcome) => {
    const a = await openA(state.a);
    outcome.pictures.first = { grid: a, ...a.look };
    outcome.pictures.spectrum = { grid: await spectrum(a.grey) };
    const b = state.b && (await openB(state.b));
    if (b) outcome.pictures.second = { grid: b, ...b.look };
    if (b && String(a.grey.shape) !== String(b.grey.shape))
      throw new Error(`A is ${describe(a)}, but B is ${describe(b)}; choose two of one size`);
    const [show, milliseconds] = await operate(a, b, {
      mode: state.mode,
      sigma: state.sigma,
      border: state.border,
    });
    show(state.format, outcome);
    outcome.summary = `${describe(a)}, in ${duration(milliseconds)}.`;
  };
}
