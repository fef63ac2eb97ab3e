// Turns numbers into something to look at.

import { contextOf, create } from "./dom.js";

/** @import { Grid, Image } from "./package/types.js" */
/** @typedef {Grid & { hasAlpha?: boolean }} Paintable */
/** @typedef {[low: number, high: number]} Span */

/** So many values stand for a picture of any size. */
const SAMPLES = 100_000;
const BINS = 96;

/** @type {(a: number, b: number) => number} */
const divisor = (a, b) => (b ? divisor(b, a % b) : a);
/** @type {WeakMap<Float32Array, Float32Array>} */
const samples = new WeakMap();

/**
 * Some of its finite values, rising.
 * @param {Paintable} grid
 */
export function sampled({ data, shape, hasAlpha }) {
  const known = samples.get(data);
  if (known) return known;
  // A step that shares a factor with an axis would miss some channels or columns.
  let step = Math.max(1, Math.floor(data.length / SAMPLES));
  while (shape.some((len) => divisor(step, len) > 1)) step++;
  const values = new Float32Array(Math.ceil(data.length / step));
  let count = 0;
  for (let at = 0; at < data.length; at += step)
    if (Number.isFinite(data[at]) && !(hasAlpha && (at + 1) % shape[2] === 0))
      values[count++] = data[at];
  const sorted = values.subarray(0, count).sort();
  samples.set(data, sorted);
  return sorted;
}

/**
 * The values between which all but a share at either end lie.
 * @param {Paintable} grid
 * @returns {Span}
 */
export function spanOf(grid, clipped = 0.001) {
  const values = sampled(grid);
  const rank = Math.floor(clipped * values.length);
  const [low, high] = [values[rank] ?? 0, values.at(-1 - rank) ?? 0];
  if (high > low) return [low, high];
  return clipped > 0 ? spanOf(grid, 0) : [low, low + 1];
}

/**
 * The same with zero at its middle, for signed values.
 * @param {Grid} grid
 * @param {number} [clipped]
 * @returns {Span}
 */
export function signedSpanOf(grid, clipped) {
  const size = Math.max(...spanOf(grid, clipped).map(Math.abs));
  return [-size, size];
}

/**
 * How a picture and what is made from it are shown: at 8 bits as stored, and else stretched.
 * @param {Image} image
 * @returns {{ span: Span, opaque: number | undefined }}
 */
export function lookOf(image) {
  const { data, shape, hasAlpha, grey } = image;
  let opaque = grey.white ?? Number.MIN_VALUE;
  if (hasAlpha)
    for (let at = shape[2] - 1; at < data.length; at += shape[2])
      opaque = Math.max(opaque, data[at] || 0);
  return {
    span: grey.white ? [0, grey.white] : spanOf(image),
    opaque: hasAlpha ? opaque : undefined,
  };
}

/**
 * A canvas of a grid, or of every `step`th pixel of it. Three channels or more are RGB. NaN is transparent,
 * and the last channel is alpha if `opaque` gives its scale.
 * @param {Grid} grid
 * @param {Span} span
 * @param {{ step?: number, opaque?: number }} [options]
 */
export function paint(
  { data, shape: [rows, columns, channels = 1] },
  [low, high],
  { step = 1, opaque } = {},
) {
  const [width, height] = [Math.ceil(columns / step), Math.ceil(rows / step)];
  const image = new ImageData(width, height);
  const [pixels, gain, isColour] = [image.data, 255 / (high - low), channels > 2];
  for (let y = 0, to = 0; y < height; y++) {
    for (let x = 0; x < width; x++, to += 4) {
      const from = (y * columns + x) * step * channels;
      pixels[to] = (data[from] - low) * gain;
      pixels[to + 1] = isColour ? (data[from + 1] - low) * gain : pixels[to];
      pixels[to + 2] = isColour ? (data[from + 2] - low) * gain : pixels[to];
      const alpha = opaque ? (255 * data[from + channels - 1]) / opaque : 255;
      pixels[to + 3] = Number.isNaN(data[from]) ? 0 : alpha;
    }
  }
  const canvas = create("canvas", { width, height });
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/**
 * A canvas of counts on a logarithmic scale, strong within the window and faint outside it.
 * @param {Grid} grid
 * @param {Span} span
 * @param {Span} window
 */
export function histogram(grid, [low, high], window) {
  const canvas = create("canvas", { width: 5 * BINS, height: 112 });
  const counts = new Float32Array(BINS);
  for (const value of sampled(grid))
    counts[Math.floor(((value - low) / (high - low)) * (BINS - 1))]++;
  const context = contextOf(canvas);
  const [width, tallest] = [canvas.width / BINS, Math.log1p(Math.max(...counts))];
  context.fillStyle = "#2f9c98";
  counts.forEach((count, bin) => {
    const value = low + ((bin + 0.5) / (BINS - 1)) * (high - low);
    context.globalAlpha = value >= window[0] && value <= window[1] ? 1 : 0.25;
    context.fillRect(
      bin * width,
      canvas.height,
      width * 0.8,
      (-canvas.height * Math.log1p(count)) / tallest,
    );
  });
  return canvas;
}
