// The keypoints of two pictures, their matches, and one warped onto the other.

import { quoted, save } from "../dom.js";
import { paint, spanOf } from "../paint.js";
import { sample } from "../samples.js";
import { remembered, timed } from "../view.js";

/** @import { Features, Grid, Matches } from "../package/types.js" */
/** @import { Named, View } from "../view.js" */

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
 * @param {View} view
 * @param {Grid[]} pictures
 * @param {number[][]} points
 */
function showInliers(view, pictures, points) {
  const shown = points.filter((_, index) => index % Math.ceil(points.length / DRAWN_MATCHES) === 0);
  /** @param {CanvasRenderingContext2D} context */
  const overlay = (context) =>
    shown.forEach(([x, y, toX, toY], index) => {
      context.strokeStyle = `${COLOURS[index % COLOURS.length]}b0`;
      context.stroke(new Path2D(`M${x} ${y}L${toX + pictures[0].shape[1]} ${toY}`));
    });
  view.viewer("matches").show(sideBySide(pictures), { span: [0, 1], overlay });
}

/** @param {View} view */
export async function sift(view) {
  const { lens } = view;
  const pictures = await view.pictures(
    sample(view.lens, "town.tif"),
    sample(view.lens, "town-turned.tif", { degrees: 24, zoom: 0.78 }),
  );
  const extractors = ["keypoints-a", "keypoints-b"].map((id) =>
    remembered(async (/** @type {Named} */ picture, /** @type {number} */ contrast) => {
      const features = await lens.sift(picture, { contrast });
      view.viewer(id).show(picture, { overlay: (context) => drawKeypoints(context, features) });
      return features;
    }),
  );
  const extract = (/** @type {number} */ side) =>
    extractors[side](pictures[side], view.slider("contrast").value);
  const match = remembered(
    async (/** @type {Features} */ a, /** @type {Features} */ b, /** @type {number} */ ratio) => {
      const matches = await lens.match(a, b, { ratio });
      const points = inlierPoints([a, b], matches);
      showInliers(view, pictures, points);
      const warped =
        matches.homography && (await lens.warp(pictures[0], matches.homography, pictures[1].shape));
      return { ...matches, points, warped: warped && paint(warped, spanOf(pictures[0])) };
    },
  );
  const matchBoth = async () =>
    match(await extract(0), await extract(1), view.slider("ratio").value);

  view.compute = async () => {
    const [contrast, ratio, blend] = ["contrast", "ratio", "blend"].map(
      (name) => view.slider(name).value,
    );
    const [{ pairs, inliers, warped }, milliseconds] = await timed(matchBoth);
    /** @param {CanvasRenderingContext2D} context */
    const overlay = (context) => {
      context.globalAlpha = 1;
      context.fillStyle = `rgb(0 0 0 / ${warped ? 0.8 * blend : 0})`;
      context.fillRect(-0.5, -0.5, pictures[1].shape[1], pictures[1].shape[0]);
      context.globalAlpha = blend;
      if (warped) context.drawImage(warped, -0.5, -0.5);
    };
    view.viewer("overlay").show(pictures[1], { overlay });

    const counts = [await extract(0), await extract(1)].map((it) => it.keypoints.length / 5);
    const names = pictures.map((it) => quoted(it.name));
    view.report(
      `${counts.join(" and ")} features, ${pairs.length / 2} matches, ` +
        `${warped ? `${inliers.length} inliers` : "no homography"}, in ${milliseconds.toFixed(0)} ms.`,
      `match ${names.join(" ")} --contrast ${contrast} --ratio ${ratio} -o matches.png`,
    );
  };
  view.onInput("contrast ratio blend");
  ["saveA", "saveB"].forEach((button, side) =>
    view.onClick(button, async () => {
      const [format, { name }] = [
        /** @type {"npz" | "colmap" | "lowe"} */ (view.choice("format")),
        pictures[side],
      ];
      const stem = name.replace(/\.[^.]*$/, "");
      const file = { npz: `${stem}.npz`, colmap: `${name}.txt`, lowe: `${stem}.key` }[format];
      save(file, await lens.encodeFeatures(await extract(side), format));
    }),
  );
  view.onClick("saveMatches", async () => {
    const { homography, points } = await matchBoth();
    const rows = homography && [0, 3, 6].map((first) => homography.slice(first, first + 3));
    save("matches.json", JSON.stringify({ homography: rows, points }));
  });
}
