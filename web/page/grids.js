// Cuts and joins grids.

/** @import { Grid } from "./package/types.js" */

/**
 * The values at an offset and two strides.
 * @param {Grid} grid
 * @param {number} first
 * @param {number[]} shape
 * @param {number[]} strides
 * @returns {Grid}
 */
function strided({ data }, first, [height, width], [down, across]) {
  const part = new Float32Array(height * width);
  for (let y = 0, to = 0; y < height; y++)
    for (let x = 0; x < width; x++) part[to++] = data[first + y * down + x * across];
  return { data: part, shape: [height, width] };
}

/**
 * The plane at a place along one of three axes.
 * @param {Grid} grid
 * @param {number} axis
 * @param {number} place
 */
export function cut(grid, axis, place) {
  const strides = [grid.shape[1] * grid.shape[2], grid.shape[2], 1];
  return strided(
    grid,
    place * strides[axis],
    grid.shape.toSpliced(axis, 1),
    strides.toSpliced(axis, 1),
  );
}

/**
 * @param {Grid} plane
 * @param {number} side
 */
export function middle(plane, side) {
  const [rows, columns] = plane.shape;
  const shape = plane.shape.map((len) => Math.min(len, side));
  return strided(plane, ((rows - shape[0]) >> 1) * columns + ((columns - shape[1]) >> 1), shape, [
    columns,
    1,
  ]);
}

/**
 * Planes of one size as the pages of one grid.
 * @param {Grid[]} planes
 * @returns {Grid}
 */
export function asPages(planes) {
  const data = new Float32Array(planes.length * planes[0].data.length);
  planes.forEach((plane, page) => data.set(plane.data, page * plane.data.length));
  return { data, shape: [planes.length, ...planes[0].shape] };
}

/**
 * The same as its channels.
 * @param {Grid[]} planes
 * @returns {Grid}
 */
export function asChannels(planes) {
  const data = new Float32Array(planes.length * planes[0].data.length);
  planes.forEach((plane, channel) =>
    plane.data.forEach((value, at) => (data[at * planes.length + channel] = value)),
  );
  return { data, shape: [...planes[0].shape, planes.length] };
}
