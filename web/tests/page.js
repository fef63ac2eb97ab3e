// The page's tests. `xtask/src/page.rs` runs these, and the commands that they yield.

import * as looking from "./looking.js";
import * as library from "./package.js";
import * as pictures from "./pictures.js";
import * as scans from "./scans.js";
import {
  $,
  agrees,
  check,
  fails,
  fill,
  numbersAt,
  pause,
  run,
  set,
  succeeds,
  text,
  visit,
} from "./visitor.js";

function checkStatus(expected, notice) {
  const status = document.querySelector("#backend").textContent;
  const shown = document.querySelector(".notice:not([hidden])")?.id;
  check(status.startsWith(expected) && shown === notice, `${status}, with the notice ${shown}`);
}

/** In a frame of a phone's size and of a laptop's, once it is scrolled. */
async function* layout() {
  for (const [width, height] of [
    [360, 640],
    [740, 360],
    [1280, 720],
  ]) {
    const frame = Object.assign(document.createElement("iframe"), {
      width,
      height,
      src: "index.html",
    });
    await new Promise((resolve) => (document.body.appendChild(frame).onload = resolve));
    const { contentWindow: inner, contentDocument: page } = frame;
    for (const name of ["tomography", "fourier", "filters", "sift"]) {
      inner.location.hash = name;
      const section = page.querySelector(`[data-view=${name}]`);
      while (section.hidden || section.ariaBusy !== "false") await pause();
      section.querySelector("[data-save]").scrollIntoView({ block: "center" });
      const tallest = Math.max(
        ...Array.from(section.querySelectorAll("canvas"), (it) => it.clientHeight),
      );
      check(tallest < height, `a picture of ${name} is taller than ${height} pixels`);
      for (const selector of height < 500 ? [".outcome"] : [".outcome", ".main"]) {
        const { top, bottom } = section.querySelector(selector).getBoundingClientRect();
        check(
          top < height - 30 && bottom > 30,
          `${selector} of ${name} is out of sight at ${width} pixels`,
        );
      }
      const { scrollWidth, clientWidth } = page.documentElement;
      check(scrollWidth <= clientWidth, `${name} scrolls sideways at ${width} pixels`);
    }
    frame.remove();
  }
  yield "results and messages stay in sight on a phone and on a laptop";
}

export async function* onCpu() {
  yield* scans.sample();
  checkStatus("On the CPU", "fallback");
  for (const test of [scans.state, scans.files, scans.real, scans.methods, scans.stopping])
    yield* test();
  for (const test of [pictures.samples, pictures.colours, pictures.orientation]) yield* test();
  for (const test of [pictures.state, pictures.touch]) yield* test();
  await visit("device");
  check($("[name=compare]").offsetParent === null, "the CPU is compared with itself");
  yield* library.calls();
  yield* layout();
}

export async function* onWebGpu() {
  yield* scans.sample();
  checkStatus("On WebGPU", undefined);
  set({ mode: "volume" });
  await succeeds();
  check(
    $("#rendering").grid.data.some((it) => it > 0.1),
    "WebGPU renders nothing",
  );
  yield* pictures.samples();
  const opened = visit("device");
  set({ compare: true });
  await opened;
  await succeeds();
  const errors = [...$("tbody").rows].map((row) => Number(row.cells[3].textContent));
  check(errors.length === 7 && errors.every((it) => it < 1e-3), `the differences are ${errors}`);
  yield "this device agrees with the CPU";
  yield* library.lostDevice();
}

export async function* byDefault() {
  await visit("tomography");
  const isSoftware = (await navigator.gpu.requestAdapter()).info.isFallbackAdapter;
  checkStatus(...(isSoftware ? ["On the CPU", "software"] : ["On WebGPU", undefined]));
  yield "only a real GPU is preferred to the CPU";
}

/** `cubelens view` has a scan, and the flags `--filter hann --circle`. */
export async function* remoteScan() {
  await visit("tomography");
  check($("[name=filter]").value === "hann" && text("code").includes("--circle 1"), text("code"));
  yield* agrees({ center: 33, flat: 31000 }, 1e-6);
  yield* fill({ angles: "../../series/angles.txt" });
  await fails("named when the viewer is started", "#slice");
  yield* fill({ angles: "", flat: "" });
  yield "the native engine starts from its flags, and gives its command's slice";
  for (const test of [looking.switches, looking.cuts, looking.projections, looking.stopping])
    yield* test();

  for (const [output, words] of [
    ["faulty-stuck.h5", "faulty-stuck.h5"],
    ["written.h5", ""],
  ]) {
    yield* fill({ output });
    await succeeds();
    $("[data-save=written]").click();
    do await pause();
    while ($("[data-save=written]").disabled);
    check(words ? text(".problem").includes(words) : !text(".problem"), text(".problem"));
  }
  const { kind, shape } = yield* run("cubelens info ../inputs/scans/written.h5");
  check(kind === "volume" && text(".answer").includes(shape.join(" × ")), text(".answer"));
  yield "the native engine writes the whole volume, but not over its scan";
}

export async function* remoteVolume() {
  await visit("tomography");
  yield* run("cubelens recon ../inputs/scans/plain.h5 --pixel-size 2 -o whole.npy");
  yield* looking.linkedCuts((await numbersAt("run/whole.npy")).values);
  check(
    text("#cut-z .scale").endsWith("µm") && !$("[name=method]").offsetParent,
    text("#cut-z .scale"),
  );
  yield "the native engine shows a stored volume";
}
