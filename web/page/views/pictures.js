// What the views of pictures share.

import { remembered } from "../jobs.js";
import { lookOf } from "../paint.js";

/** @import { Image } from "../package/types.js" */
/** @import { View } from "../view.js" */
/** @typedef {Image & { name: string, look: ReturnType<typeof lookOf> }} Named */

/**
 * Gives a picker its sample, and gives what opens its picture.
 * @param {View} view
 * @param {string} picker
 * @param {File} sample
 * @returns {(files: File[]) => Promise<Named>}
 */
export function opener(view, picker, sample) {
  view.picker(picker).show([sample], true);
  return remembered(async ([file]) => {
    const image = await view.lens.openImage(file);
    return { ...image, name: file.name, look: lookOf(image) };
  });
}

/**
 * The paths for a command. Two files of one name are from two folders.
 * @param {Named} a
 * @param {Named} b
 */
export function paths(a, b) {
  return a.name === b.name ? [`A/${a.name}`, `B/${b.name}`] : [a.name, b.name];
}

/** @param {Image} image */
export function describe({ shape: [height, width, channels] }) {
  return `${height} × ${width}${channels > 1 ? ` in ${channels} channels` : ""}`;
}
