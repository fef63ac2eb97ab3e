// A scan that is open in a lens's engine.

/** @import { Files, Grid, Scan, ScanOptions } from "./types.js" */
/** @typedef {Pick<import("./connection.js").Connection, "call" | "scan">} Connection */

/**
 * @param {unknown} value
 * @returns {value is Files}
 */
function isFiles(value) {
  return (
    value instanceof File ||
    value instanceof FileList ||
    (Array.isArray(value) && value[0] instanceof File)
  );
}

/**
 * Each with its path as its name.
 * @param {Files} files
 */
function withPaths(files) {
  return Array.from(files instanceof File ? [files] : files, (file) =>
    file.webkitRelativePath ? new File([file], file.webkitRelativePath) : file,
  );
}

/** @type {(folder: string, files: File[]) => File[]} */
const inFolder = (folder, files) => files.map((file) => new File([file], `${folder}/${file.name}`));
/** @type {(files: File[]) => string[]} */
const topNames = (files) => [...new Set(files.map((file) => file.name.split("/")[0]))];

/**
 * The module takes all files in one list, and the source and the options name them by their paths.
 * @param {Files | Grid} source
 * @param {ScanOptions} options
 */
function byPaths(source, options) {
  let files = isFiles(source) ? withPaths(source) : [];
  if (files.filter((file) => !file.name.includes("/")).length > 1)
    files = inFolder("FOLDER", files);
  const scan = isFiles(source) ? files.map((file) => file.name) : source;
  /** @type {Record<string, unknown>} */
  const named = { ...options };
  for (const key of ["flat", "dark", "angles"]) {
    const given = named[key];
    if (!isFiles(given)) continue;
    const own = withPaths(given);
    const clashes = topNames(own).some((name) => topNames(files).includes(name));
    const paths = topNames(own).map((name) => (clashes ? `${key}/${name}` : name));
    files = files.concat(clashes ? inFolder(key, own) : own);
    if (key === "angles" && paths.length > 1) throw new Error("the angles must be in one file");
    named[key] = key === "angles" ? paths[0] : paths;
  }
  return [scan, named, files];
}

/**
 * @param {Connection} connection
 * @param {Files | Grid} source
 * @param {ScanOptions} [options]
 * @returns {Promise<Scan>}
 */
export async function openScan(connection, source, options = {}) {
  const opening = structuredClone(byPaths(source, options));
  const reopen = () => {
    connection.scan = opening;
    return connection.call("openScan", opening);
  };
  /** @param {string} name */
  const method =
    (name) =>
    async (/** @type {unknown[]} */ ...parameters) => {
      const reopened = connection.scan === opening ? undefined : reopen();
      return (await Promise.all([reopened, connection.call(name, parameters)]))[1];
    };
  return {
    ...(await reopen()),
    findCenter: method("findCenter"),
    examine: method("examine"),
    sinogram: method("sinogram"),
    slice: method("slice"),
    sliceSpectrum: method("sliceSpectrum"),
    config: method("config"),
    projection: (frame) => method("projection")({ frame }),
    encodeSlice: (options, window) => method("encodeSlice")(options, { window }),
    cut: (axis, place, options) => method("cut")(options, { axis, place }),
    render: (rendering, options) => method("render")(options, rendering),
    write: (output, options) => method("write")(options, { output }),
    async volume(options) {
      const { tiffHeader, ...volume } = await method("volume")(options);
      return { ...volume, toTiff: () => new Blob([tiffHeader, volume.data]) };
    },
  };
}
