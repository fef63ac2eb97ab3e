// The page's tests. `xtask/src/page.rs` runs these, and the commands that they yield.

import * as library from "./package.js";
import * as pictures from "./pictures.js";
import * as scans from "./scans.js";
import { $, check, pause, set, succeeds, visit } from "./visitor.js";

function checkStatus(expected, notice) {
  const status = document.querySelector("#backend").textContent;
  const shown = document.querySelector(".notice:not([hidden])")?.id;
  check(status.startsWith(expected) && shown === notice, `${status}, with the notice ${shown}`);
}

/** In a frame of a phone's size and of a laptop's, once it is scrolled. */
async function* layout() {
  for (const [width, height] of [
    [360, 640],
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
      for (const selector of [".outcome", ".main"]) {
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
