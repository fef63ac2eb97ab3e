// What the view of tomography does with either engine. The scan has 90 views of 8 × 64, and a stuck column.

import {
  $,
  agrees,
  check,
  checkClose,
  fails,
  fill,
  numbersAt,
  pause,
  point,
  run,
  runShown,
  saved,
  set,
  settled,
  succeeds,
  text,
} from "./visitor.js";

const ENTER = "\uE007";
const slider = (name) => $(`[name=${name}] > input`).valueAsNumber;

export async function* switches() {
  await succeeds();
  const corrected = $("#slice").grid.data;
  $("#corrects-rings").focus();
  yield { keys: " " };
  await succeeds();
  check(text("code").includes("--no-remove-rings") && !$("#corrects-rings").checked, text("code"));
  checkClose($("#direct").grid.data, corrected, 1e-6, "the slice with all corrections");
  check(
    $("#slice").grid.data.some((it, at) => Math.abs(it - corrected[at]) > 0.01),
    "the ring is back",
  );
  yield { keys: " " };
  await succeeds();
  check($("#direct").hidden && !text("code").includes("--no-"), text("code"));
  yield "a correction is switched off and compared, and its box keeps the focus";
}

/** The cuts must be those of this volume of 8 × 64 × 64. */
export async function* linkedCuts(volume) {
  yield* point("#cut-z canvas", [0.5, 0.5], [0.45, 0.3]);
  await succeeds();
  const [z, y, x] = ["z", "y", "x"].map(slider);
  check(y >= 17 && y <= 21 && x >= 25 && x <= 30, `the pointer has moved the cuts to ${[y, x]}`);
  const planes = {
    z: (at) => at >> 12 === z,
    y: (at) => (at >> 6) % 64 === y,
    x: (at) => at % 64 === x,
  };
  for (const [axis, holds] of Object.entries(planes))
    checkClose(
      $(`#cut-${axis}`).grid.data,
      volume.filter((_, at) => holds(at)),
      1e-3,
      `the cut at ${axis}`,
    );
  const value = Number(volume[(z * 64 + y) * 64 + x].toPrecision(3));
  const [, place, probed] = text("#cut-z .probe").match(/(.*): (.*)/);
  check(place === `${x}, ${y}` && Math.abs(probed / value - 1) < 0.02, text("#cut-z .probe"));

  const [before, cut] = [$("#rendering").grid, $("#cut-y").grid];
  yield* point("#rendering canvas", [0.5, 0.5], [0.4, 0.6]);
  await succeeds();
  check(slider("azimuth") > 40 && slider("elevation") > 25, "dragging turns the volume");
  check($("#rendering").grid !== before && $("#cut-y").grid === cut, "only the rendering is new");
  check(
    $("#rendering").grid.data.some((it) => it > 0.3),
    "the rendering shows the sample",
  );
}

export async function* cuts() {
  yield* fill({ mode: "volume", z: 6 });
  await succeeds();
  const { output } = yield* runShown();
  const [name, settings] = await saved("config");
  const input = text("code").split(" ")[2];
  yield* run(`cubelens recon ${input} --config ../${name} -o whole.npy\ncubelens info ${output}`, {
    [name]: [...settings],
  });
  yield* linkedCuts((await numbersAt("run/whole.npy")).values);
  check(text("#cut-y .scale").endsWith("pixels"), text("#cut-y .scale"));
  yield "the pointer links the cuts, which are those of the saved settings, and turns the volume";
}

export async function* projections() {
  yield* fill({ mode: "frames", frame: 3 });
  await succeeds();
  check($("#projection").grid.data[20] === 9000, "a projection has its stored counts");
  yield* point("#sinogram canvas", [0.5, 0.505]);
  await succeeds();
  check(Math.abs(slider("frame") - 45) <= 1, `the sinogram has chosen ${slider("frame")}`);
  yield* agrees({ mode: "slice" }, 1e-3);
  yield "a projection is chosen in the sinogram";
}

export async function* stopping() {
  const until = async (condition) => {
    while (!condition()) await pause();
  };
  set({ method: "sirt", iterations: 100_000 });
  await until(() => text(".elapsed") === "1 s");
  set({ format: "png" });
  await until(() => text(".elapsed") === "4 s" || !text(".elapsed"));
  check(
    text(".elapsed") && / of /.test(text(".busy span")),
    "the work starts anew, or shows no progress",
  );
  $(".stop").focus();
  yield { keys: ENTER };
  await fails("Stopped", "#slice");
  check(document.activeElement === $(".again"), "the focus is lost");
  yield { keys: ENTER };
  await pause(500);
  set({ method: "gridding", format: "tif" });
  check((await settled()) === "" && $("#slice").grid, "a new request ends an old one");
  set({ iterations: "" });
  yield "long work goes on when the format changes, can be stopped, and yields to a new request";
}
