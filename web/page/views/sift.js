// The keypoints of two pictures, their matches, and one warped onto the other.

import { command, stem } from "../command.js";
import { duration, remembered, timed } from "../jobs.js";
import { paint, spanOf } from "../paint.js";
import { sample } from "../samples.js";
import { opener, paths } from "./pictures.js";

/** @import { Features, Grid, Matches } from "../package/types.js" */
/** @import { Compute, View } from "../view.js" */
/** @import { Shown } from "../viewer.js" */
/** @import { Named } from "./pictures.js" */

/** More would hide the pictures. */
const [DRAWN_KEYPOINTS, DRAWN_MATCHES] = [300, 80];
const COLOURS = ["#ffc828", "#3cdcff", "#82ff5a", "#ff6ec8"];

/**
 * A circle of two sigmas for each of the strongest keypoints, with its direction.
 * @param {CanvasRenderingContext2D} context
 * @param {Features} features
 */
function drawKeypoints(context, { keypoints }) {
  context.beginPath();
  for (let first = 0; first < Math.min(keypoints.length, 5 * DRAWN_KEYPOINTS); first += 5) {
    const [x, y, sigma, angle] = keypoints.subarray(first, first + 4);
    context.moveTo(x, y);
    context.arc(x, y, 2 * sigma, angle, angle + 2 * Math.PI);
  }
  context.strokeStyle = COLOURS[0];
  context.stroke();
}

/**
 * Both pictures in one, each scaled from 0 to 1.
 * @param {Grid[]} pictures
 * @returns {Grid}
 */
function sideBySide(pictures) {
  const shape = [
    Math.max(...pictures.map((it) => it.shape[0])),
    pictures[0].shape[1] + pictures[1].shape[1],
  ];
  const data = new Float32Array(shape[0] * shape[1]).fill(NaN);
  pictures.forEach((picture, side) => {
    const [[low, high], [rows, columns]] = [spanOf(picture), picture.shape];
    for (let y = 0; y < rows; y++) {
      const row = picture.data
        .subarray(y * columns, (y + 1) * columns)
        .map((it) => (it - low) / (high - low));
      data.set(row, y * shape[1] + side * pictures[0].shape[1]);
    }
  });
  return { data, shape };
}

/**
 * For each inlier, x and y in either picture.
 * @param {Features[]} features
 * @param {Matches} matches
 */
function inlierPoints(features, { pairs, inliers }) {
  /** @type {(match: number, side: number) => number[]} */
  const point = (match, side) => [
    ...features[side].keypoints.subarray(5 * pairs[2 * match + side]).subarray(0, 2),
  ];
  return Array.from(inliers, (match) => [...point(match, 0), ...point(match, 1)]);
}

/**
 * @param {Grid} both from {@link sideBySide}
 * @param {number} width that of the first
 * @param {number[][]} points
 * @returns {Shown}
 */
function withInliers(both, width, points) {
  const shown = points.filter((_, index) => index % Math.ceil(points.length / DRAWN_MATCHES) === 0);
  /** @param {CanvasRenderingContext2D} context */
  const overlay = (context) =>
    shown.forEach(([x, y, toX, toY], index) => {
      context.strokeStyle = `${COLOURS[index % COLOURS.length]}b0`;
      context.stroke(new Path2D(`M${x} ${y}L${toX + width} ${toY}`));
    });
  return { grid: both, span: [0, 1], overlay };
}

/**
 * @param {Named} below
 * @param {HTMLCanvasElement} warped
 * @param {number} blend
 * @returns {Shown}
 */
function blended(below, warped, blend) {
  /** @param {CanvasRenderingContext2D} context */
  const overlay = (context) => {
    context.fillStyle = `rgb(0 0 0 / ${0.8 * blend})`;
    context.fillRect(-0.5, -0.5, below.shape[1], below.shape[0]);
    context.globalAlpha = blend;
    context.drawImage(warped, -0.5, -0.5);
  };
  return { grid: below, ...below.look, overlay };
}

/**
 * @param {View} view
 * @returns {Promise<Compute>}
 */
export async function sift(view) {
  const { lens } = view;
  const samples = {
    a: await sample(lens, "town.tif"),
    b: await sample(lens, "town-turned.tif", { degrees: 24, zoom: 0.78 }),
  };
  const sides = Object.entries(samples).map(([side, file]) => ({
    side,
    open: opener(view, side, file),
    extract: remembered((/** @type {Grid} */ grey, /** @type {object} */ options) =>
      timed(() => lens.sift(grey, options)),
    ),
  }));
  const join = remembered(async (/** @type {Grid} */ a, /** @type {Grid} */ b) =>
    sideBySide([a, b]),
  );
  const match = remembered(
    async (
      /** @type {Named} */ a,
      /** @type {Named} */ b,
      /** @type {Features} */ first,
      /** @type {Features} */ second,
      /** @type {number} */ ratio,
    ) => {
      const [matches, milliseconds] = await timed(() => lens.match(first, second, { ratio }));
      const warped =
        matches.homography &&
        paint(await lens.warp(a.grey, matches.homography, b.grey.shape), a.look.span);
      return { ...matches, warped, milliseconds, points: inlierPoints([first, second], matches) };
    },
  );

  return async (state, outcome) => {
    const { contrast, maxFeatures, ratio, blend } = state;
    const options = { contrast, maxFeatures };
    const format = /** @type {"npz" | "colmap" | "lowe"} */ (state.format);
    /** @type {{ picture: Named, features: Features, milliseconds: number, count: number }[]} */
    const found = [];
    for (const { side, open, extract } of sides) {
      view.tell(`Finding the features of ${side.toUpperCase()}…`, found.length / 3);
      const picture = await open(state[side]);
      const [features, milliseconds] = await extract(picture.grey, options);
      found.push({ picture, features, milliseconds, count: features.keypoints.length / 5 });
      outcome.pictures[`keypoints-${side}`] = {
        grid: picture,
        ...picture.look,
        overlay: (context) => drawKeypoints(context, features),
      };
    }
    view.tell("Matching…", 2 / 3);
    const [a, b] = found.map(({ picture }) => picture);
    paths(a, b).forEach((path, index) => {
      const own = path.replace("/", "_");
      // Only their extensions may tell them apart.
      const base = a.name !== b.name && stem(a.name) === stem(b.name) ? own : stem(own);
      const name = { npz: `${base}.npz`, colmap: `${own}.txt`, lowe: `${base}.key` }[format];
      outcome.commands.push(command("sift", [path], options, name));
      const { side } = sides[index];
      // COLMAP takes a photo as it is stored, whatever its EXIF orientation.
      const asStored = async () =>
        lens.sift(await lens.readPicture(state[side][0], { asStored: true }), options);
      const make = async () =>
        lens.encodeFeatures(format === "colmap" ? await asStored() : found[index].features, format);
      outcome.files[side] = { name, make };
    });
    const { pairs, inliers, csv, warped, points, milliseconds } = await match(
      a,
      b,
      found[0].features,
      found[1].features,
      ratio,
    );
    outcome.pictures.matches = withInliers(await join(a.grey, b.grey), a.shape[1], points);
    outcome.pictures.overlay = warped
      ? blended(b, warped, blend)
      : { note: "The matches agree on no homography" };

    const counts = found.map(({ count }) =>
      count === maxFeatures ? `the strongest ${count}` : count,
    );
    const time = duration(milliseconds + found[0].milliseconds + found[1].milliseconds);
    outcome.summary = `Features: ${counts.join(" and ")}. ${pairs.length / 2} matches, ${warped ? `${inliers.length} inliers` : "no homography"}, in ${time}.`;
    const name = `${stem(a.name)}_matches.csv`;
    outcome.commands.push(command("match", paths(a, b), { ...options, ratio, matches: name }));
    outcome.files.matches = { name, make: async () => csv };
  };
}
