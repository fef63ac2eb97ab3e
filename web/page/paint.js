// Turns numbers into something to look at.

import { contextOf, create, fitPixels } from "./dom.js";

/** @import { Grid } from "./package/types.js" */
/** @typedef {[low: number, high: number]} Span */

/** So many values stand for a picture of any size. */
const SAMPLES = 100_000;
const BINS = 96;

/** @param {Grid} grid */
function sampled({ data }) {
  const step = Math.floor(data.length / SAMPLES) | 1;
  const values = Float32Array.from(
    { length: Math.ceil(data.length / step) },
    (_, index) => data[index * step],
  );
  return values.filter(Number.isFinite).sort();
}

/**
 * The values between which all but a share at either end lie.
 * @param {Grid} grid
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
 * A canvas of a grey or an RGB grid, or of every `step`th pixel of it. NaN is transparent.
 * @param {Grid} grid
 * @param {Span} span
 */
export function paint({ data, shape: [rows, columns, channels = 1] }, [low, high], step = 1) {
  const [width, height] = [Math.ceil(columns / step), Math.ceil(rows / step)];
  const image = new ImageData(width, height);
  const [pixels, gain, next] = [image.data, 255 / (high - low), channels > 1 ? 1 : 0];
  for (let y = 0, to = 0; y < height; y++) {
    for (let x = 0; x < width; x++, to += 4) {
      const from = (y * columns + x) * step * channels;
      for (let channel = 0; channel < 3; channel++)
        pixels[to + channel] = (data[from + channel * next] - low) * gain;
      pixels[to + 3] = Number.isNaN(data[from]) ? 0 : 255;
    }
  }
  const canvas = create("canvas", { width, height });
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

/**
 * Draws counts on a logarithmic scale, strong within the window and faint outside it.
 * @param {HTMLCanvasElement} canvas
 * @param {Grid} grid
 * @param {Span} span
 * @param {Span} window
 */
export function drawHistogram(canvas, grid, [low, high], window) {
  const counts = new Float32Array(BINS);
  for (const value of sampled(grid))
    counts[Math.floor(((value - low) / (high - low)) * (BINS - 1))]++;
  const context = fitPixels(canvas);
  const [width, tallest] = [canvas.width / BINS, Math.log1p(Math.max(...counts))];
  context.fillStyle = getComputedStyle(canvas).color;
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
}
