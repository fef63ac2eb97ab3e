// Uses the page as a visitor does. `xtask/src/page.rs` runs this, and the commands that it yields.

import { open } from "../package/index.js";

let section;
const $ = (selector) => section.querySelector(selector);
const pause = () => new Promise((resolve) => setTimeout(resolve, 20));

function check(condition, message) {
  if (!condition) throw new Error(message);
}

/** Waits for the view, and gives its message. */
async function settled() {
  do await pause();
  while (section.hidden || section.ariaBusy !== "false");
  return $(".problem").textContent;
}

async function succeeds() {
  const problem = await settled();
  check(problem === "", problem);
}

function visit(name) {
  location.hash = name;
  section = document.querySelector(`[data-view=${name}]`);
  return succeeds();
}

function set(values) {
  for (const [name, value] of Object.entries(values)) {
    const control = $(`[name=${name}] [type=number]`) ?? $(`[name=${name}]`);
    control[typeof value === "boolean" ? "checked" : "value"] = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

function drop(...files) {
  const dataTransfer = new DataTransfer();
  files.forEach((file) => dataTransfer.items.add(file));
  section.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}

const bytesAt = async (url) => (await fetch(url, { cache: "no-store" })).arrayBuffer();
const fileAt = async (url, name = url) => new File([await bytesAt(url)], name);

/** The command that the view shows, with the samples that it names. */
async function shownCommand() {
  const files = {};
  for (const link of section.querySelectorAll("a[download]:not([hidden])")) {
    files[link.download] = [...new Uint8Array(await bytesAt(link.href))];
  }
  return { commands: $("code").textContent.replace("slice.tif", "slice.npy"), files };
}

async function checkClose(actual, name, tolerance) {
  const bytes = await bytesAt(name);
  const expected = new Float32Array(bytes, 10 + new DataView(bytes).getUint16(8, true));
  const size = (values) => Math.sqrt(values.reduce((sum, it) => sum + it * it, 0));
  const error = size(expected.map((it, index) => it - actual.data[index])) / size(expected);
  check(actual.data.length === expected.length && error < tolerance, `${name} is off by ${error}`);
}

/** Sets the form, and compares a viewer with the file that the shown command writes. */
async function* agrees(values, id, tolerance) {
  set(values);
  await succeeds();
  yield await shownCommand();
  await checkClose($(`#${id}`).grid, `${id}.npy`, tolerance);
  yield `${id} with ${JSON.stringify(values)} equals its command's`;
}

async function* tomography(hasTooth) {
  await visit("tomography");
  yield* agrees({}, "slice", 1e-3);
  for (let center = 115; center < 125; center += 0.25) set({ center });
  yield* agrees({ filter: "hann", rings: true }, "slice", 1e-3);
  set({ filter: "ramp", rings: false });

  const before = $("[name=source]").value;
  drop(new File(["no scan"], "<img src=x>.h5"));
  check((await settled()).includes("<img src=x>.h5: it cannot be read"), "a broken file is named");
  check(!$("img") && $("[name=source]").value === before, "names stay text, and the scan stays");
  yield "a broken file gives its message";

  yield { commands: `cubelens phantom --size 96 --rows 3 -o "it's a stack.tif"` };
  drop(await fileAt("it's a stack.tif"));
  await succeeds();
  yield* agrees({ row: 2 }, "slice", 1e-3);
  if (!hasTooth) return;

  drop(await fileAt("tooth.h5"));
  await succeeds();
  const center = $("[name=center]").value;
  check(center > 295 && center < 296, `the tooth's centre is not ${center}`);
  yield* agrees({ row: 0 }, "slice", 1e-3);
}

async function* fourier() {
  await visit("fourier");
  yield* agrees({}, "result", 1e-5);
  yield* agrees({ mode: "edges", border: "wrap" }, "result", 1e-5);
  yield* agrees({ mode: "correlate" }, "result", 1e-5);
  set({ mode: "register" });
  await succeeds();
  const { shift } = yield await shownCommand();
  const shown = $(".summary").textContent.match(/-?\d+\.\d+/g);
  const isRight = [-21, 37].every(
    (it, axis) => Math.abs(shown[axis] - it) + Math.abs(shift[axis] - it) < 0.1,
  );
  check(isRight, `the shifts are ${shown} and ${shift}`);
  yield "registration finds the shift";

  const header = "P5 60000 60000 255\n";
  drop(new File([header], "huge.pgm"));
  check((await settled()).includes("limit"), "a huge picture is refused");
  yield* agrees({ mode: "blur" }, "result", 1e-5);
}

async function* filters() {
  await visit("filters");
  yield* agrees({}, "response", 1e-4);
  check($(".gallery").children.length === 24, "the gallery has the bank");
  yield* agrees({ mode: "hmax" }, "response", 1e-4);
}

async function* sift() {
  await visit("sift");
  const native = yield await shownCommand();
  const [, matches, inliers] = $(".summary").textContent.match(/(\d+) matches, (\d+) inliers/);
  const isNear = (count, expected) => expected > 50 && Math.abs(count / expected - 1) < 0.02;
  check(
    isNear(matches, native.matches) && isNear(inliers, native.inliers),
    $(".summary").textContent,
  );
  yield "SIFT's matches equal the command's";
}

async function* device() {
  await visit("device");
  $("[name=compare]").click();
  await succeeds();
  const errors = [...$("tbody").rows].map((row) => Number(row.cells[3].textContent));
  check(errors.length === 7 && errors.every((it) => it < 1e-3), `the differences are ${errors}`);
  yield "this device agrees with the CPU";
}

async function* library() {
  const lens = await open({ backend: "cpu" });
  const refusal = (promise) => promise.then(() => "", String);
  const short = { data: new Float32Array(5), shape: [2, 3] };
  check(
    (await refusal(lens.blur(short, { sigma: 1 }))).includes("5 values"),
    "a short grid is refused",
  );
  const [first, second] = [
    await lens.openScan(await lens.phantom(32)),
    await lens.openScan(await lens.phantom(48)),
  ];
  const slices = await Promise.all([first.slice(), second.slice(), first.slice()]);
  check(String(slices.map((it) => it.shape[0])) === "32,48,32", "scans stay apart");
  const saved = await lens.readPicture(new File([await lens.encodeTiff(slices[0])], "a.tif"));
  check(
    saved.data.every((it, index) => it === slices[0].data[index]),
    "a TIFF keeps the values",
  );
  lens.close();
  check((await refusal(lens.phantom(8))).includes("closed"), "a closed lens refuses");
  yield "the package refuses bad calls, and keeps scans apart";
}

/** This lens's first worker loses its device. */
async function* lostDevice() {
  const Original = Worker;
  let started = 0;
  globalThis.Worker = function (url, options) {
    return new Original(started++ ? url : new URL("./losing-worker.js", import.meta.url), options);
  };
  const lens = await open({ backend: "wgpu" });
  const blur = () => lens.blur({ data: new Float32Array(64).fill(2), shape: [8, 8] }, { sigma: 1 });
  const message = await blur().then(() => "nothing", String);
  check(message.includes("device"), `a lost device gives ${message}`);
  check(Math.abs((await blur()).data[9] - 2) < 1e-5 && started === 2, "the device is opened again");
  globalThis.Worker = Original;
  lens.close();
  yield "a lost device gives its message, and the next call works";
}

export async function* tests({ hasWebGpu, hasTooth }) {
  yield* tomography(hasTooth);
  const status = document.querySelector("#backend").textContent;
  check(status === (hasWebGpu ? "On WebGPU" : "On the CPU"), status);
  check(document.querySelector("#fallback").hidden === hasWebGpu, "the fallback is announced");
  for (const view of [fourier, filters, sift]) yield* view();
  yield* hasWebGpu ? device() : library();
  if (hasWebGpu) yield* lostDevice();
}
