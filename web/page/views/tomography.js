// A scan's sinogram, Fourier plane and slice.

import { find, quoted } from "../dom.js";
import { drawHistogram, spanOf } from "../paint.js";
import { PHANTOM_SIZE } from "../samples.js";
import { remembered, timed } from "../view.js";

/** @import { Grid, Scan, SliceOptions } from "../package/types.js" */
/** @import { Span } from "../paint.js" */
/** @import { View } from "../view.js" */

/**
 * Even steps over a range such as `0..180` or `0..=360`.
 * @param {string} range
 * @param {number} count
 */
function steps(range, count) {
  const step =
    Number(range.replace(/.*[.=]/, "")) / Math.max(1, count - Number(range.includes("=")));
  return Array.from({ length: count }, (_, index) => index * step);
}

/**
 * The slice's histogram, and its sliders for the level and the window. They follow each new slice
 * until the user moves them.
 * @param {View} view
 */
function windowing(view) {
  const [viewer, level, width] = [
    view.viewer("slice"),
    view.slider("level"),
    view.slider("window"),
  ];
  let follows = true;
  const show = (slice = viewer.grid) => {
    if (!slice) return;
    const all = spanOf(slice, 0);
    if (follows) {
      const [low, high] = spanOf(slice);
      level.span(...all);
      width.span(0, 1.5 * (all[1] - all[0]));
      [level.value, width.value] = [(low + high) / 2, high - low];
    }
    /** @type {Span} */
    const span = [level.value - width.value / 2, level.value + width.value / 2];
    viewer.show(slice, { span });
    drawHistogram(find(view.section, ".histogram", HTMLCanvasElement), slice, all, span);
  };
  const follow = () => (follows = true);
  view.onInput("level window", () => {
    follows = false;
    show();
  });
  view.onClick("auto", async () => follow() && show());
  return { show, follow };
}

/** @param {View} view */
export async function tomography(view) {
  const { lens, section } = view;
  const [center, row, display] = [view.slider("center"), view.slider("row"), windowing(view)];
  const [flat, rings] = ["flat", "rings"].map((name) =>
    find(section, `[name=${name}]`, HTMLInputElement),
  );
  /** @type {File[] | Grid} */
  let source = await lens.phantom(PHANTOM_SIZE);
  let scan = await lens.openScan(source);
  let [flags, isUnsure] = ["", false];

  center.span(0, PHANTOM_SIZE - 1);
  center.value = (PHANTOM_SIZE - 1) / 2;

  const findCenter = async () => {
    const found = await scan.findCenter();
    [center.value, isUnsure] = [found.center, !found.sure];
  };
  /** A source that fails leaves the scan as it was. */
  const reopen = async (next = source, range = view.choice("angles"), white = flat.value) => {
    const options = { flat: white ? Number(white) : undefined };
    let opened = await lens.openScan(next, options);
    if (range)
      opened = await lens.openScan(next, { ...options, degrees: steps(range, opened.shape[0]) });
    const found = await opened.findCenter();
    [source, scan, flags] = [
      next,
      opened,
      (range && ` --angles ${range}`) + (white && ` --flat ${white}`),
    ];
    center.span(0, scan.shape[2] - 1);
    row.span(0, scan.shape[1] - 1);
    [center.value, isUnsure] = [found.center, !found.sure];
    display.follow();
  };
  const showSinogram = remembered(
    async (
      /** @type {Scan} */ scan,
      /** @type {number} */ row,
      /** @type {boolean} */ removeRings,
    ) => view.viewer("sinogram").show(await scan.sinogram({ row, removeRings })),
  );

  view.compute = async () => {
    const [method, filter, removeRings] = [
      view.choice("method"),
      view.choice("filter"),
      rings.checked,
    ];
    const options = { row: row.value, center: center.value, method, filter, removeRings };
    await showSinogram(scan, options.row, removeRings);
    const [slice, milliseconds] = await timed(() =>
      scan.slice(/** @type {SliceOptions} */ (options)),
    );
    display.show(slice);
    view.viewer("plane").show(await lens.spectrum(slice));

    const files = Array.isArray(source) ? source : undefined;
    const input = files ? (files.length > 1 ? "FOLDER" : quoted(files[0].name)) : "phantom.npy";
    const [angles, rows, columns] = scan.shape;
    view.report(
      `${angles} projections of ${rows} × ${columns}, reconstructed in ${milliseconds.toFixed(0)} ms.` +
        (scan.looksRaw ? " This looks like raw counts: give a flat." : "") +
        scan.warnings.map((warning) => ` ${warning}.`).join("") +
        (isUnsure ? " The centre is unsure: check the angles, and drag it." : ""),
      ...(files ? [] : [`phantom --size ${PHANTOM_SIZE} -o phantom.npy`]),
      `recon ${input}${flags} --center ${options.center} --rows ${options.row}..${options.row + 1}` +
        ` --method ${method} --filter ${filter}${removeRings ? " --remove-rings" : ""} -o slice.tif`,
    );
  };
  row.span(0, 0);
  view.onInput("center row method filter rings");
  view.onInput("center", () => (isUnsure = false));
  for (const control of [flat, find(section, "[name=angles]", HTMLElement)]) {
    control.onchange = () => view.run(() => reopen().then(view.compute));
  }
  view.onClick("find", () => findCenter().then(view.compute));
  view.onFiles(find(section, ".drop", HTMLElement), async (files) => {
    await reopen(files, "", "");
    flat.value = find(section, "[name=angles]", HTMLSelectElement).value = "";
    row.value = Math.floor(scan.shape[1] / 2);
    find(section, "[name=source]", HTMLOutputElement).value =
      files.length > 1 ? `${files.length} files` : files[0].name;
  });
  view.offerSaving("slice");
}
