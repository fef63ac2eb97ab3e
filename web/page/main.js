// Opens the device, and starts each view when it is first shown.

import { open } from "./package/index.js";
import { find } from "./dom.js";
import { View } from "./view.js";
import { device } from "./views/device.js";
import { filters } from "./views/filters.js";
import { fourier } from "./views/fourier.js";
import { sift } from "./views/sift.js";
import { tomography } from "./views/tomography.js";

const VIEWS = Object.entries({ tomography, fourier, filters, sift, device });
const status = find(document, "#backend", HTMLElement);

// A file that misses its view must not replace the page.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
  });
}

try {
  // Unlike `auto`, this takes an adapter in software too.
  const lens = await open({ backend: "wgpu" }).catch(() => open({ backend: "cpu" }));
  const isCpu = lens.device.backend === "cpu";
  status.textContent = isCpu ? "On the CPU" : "On WebGPU";
  find(document, "#fallback", HTMLElement).hidden = !isCpu;

  const started = new Set();
  const show = () => {
    const [shown, start] = VIEWS.find(([name]) => location.hash === `#${name}`) ?? VIEWS[0];
    for (const [name] of VIEWS) {
      find(document, `[data-view=${name}]`, HTMLElement).hidden = name !== shown;
      find(document, `[href="#${name}"]`, HTMLElement).ariaCurrent = name === shown ? "page" : null;
    }
    if (started.has(shown)) return;
    started.add(shown);
    const view = new View(find(document, `[data-view=${shown}]`, HTMLElement), lens);
    view.run(() => start(view).then(() => view.compute()));
  };
  addEventListener("hashchange", show);
  show();
} catch (error) {
  status.textContent = `cubelens cannot start: ${error instanceof Error ? error.message : error}`;
}
