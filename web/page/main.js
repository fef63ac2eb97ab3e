// Starts each view when it is first shown.

import { hasSoftwareAdapter } from "./adapter.js";
import { find } from "./dom.js";
import { isRemote } from "./remote.js";
import { View } from "./view.js";
import { device } from "./views/device.js";
import { filters } from "./views/filters.js";
import { fourier } from "./views/fourier.js";
import { sift } from "./views/sift.js";
import { tomography } from "./views/tomography/index.js";

const VIEWS = Object.entries({ tomography, fourier, filters, sift, device });
const asked = new URLSearchParams(location.search).get("backend");
const backend = asked === "wgpu" || asked === "cpu" ? asked : "auto";
const status = find(document, "#backend", HTMLElement);
/** @type {Map<string, Promise<View | void>>} */
const started = new Map();

/** @param {View} view */
function announce(view) {
  const { device } = view.lens;
  if (isRemote) {
    status.textContent = `On ${device.name}, by ${device.backend}`;
    return view;
  }
  const isCpu = device.backend === "cpu";
  status.textContent = isCpu
    ? "On the CPU"
    : `On WebGPU${device.isHardwareGpu ? "" : ", in software"}`;
  const reason = hasSoftwareAdapter ? "#software" : "#fallback";
  find(document, reason, HTMLElement).hidden = !isCpu || backend === "cpu";
  return view;
}

/** @param {Error} error */
function refuse(error) {
  status.textContent = `cubelens cannot start: ${error.message}`;
}

function show() {
  const [shown, start] =
    VIEWS.find(([name]) => !isRemote && location.hash === `#${name}`) ?? VIEWS[0];
  find(document, "#software a", HTMLAnchorElement).hash = shown;
  for (const [name] of VIEWS) {
    const section = find(document, `[data-view=${name}]`, HTMLElement);
    section.hidden = name !== shown;
    find(document, `[href="#${name}"]`, HTMLElement).ariaCurrent = name === shown ? "page" : null;
    if (name === shown && !started.has(name))
      started.set(name, View.open(section, backend, start).then(announce, refuse));
    // The device is timed alone.
    const isInTheWay = name !== shown && [name, shown].includes("device");
    started
      .get(name)
      ?.then((view) => (isInTheWay ? view?.pause() : name === shown && view?.resume()));
  }
}

// A file that misses its view must not replace the page.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
  });
}
addEventListener("hashchange", show);
show();
