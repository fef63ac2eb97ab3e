// The view of tomography.

import * as looking from "./looking.js";
import {
  $,
  INPUTS,
  agrees,
  check,
  checkClose,
  drop,
  dropFiles,
  fails,
  fill,
  forget,
  pause,
  press,
  run,
  set,
  settled,
  succeeds,
  text,
  visit,
} from "./visitor.js";

const TOLERANCE = 1e-3;

/** What is shown is also what the command makes. */
async function* slice(values, tolerance = TOLERANCE) {
  const report = yield* agrees(values, tolerance);
  checkClose($("#slice").grid.data, report.values, tolerance, "the shown slice");
  return report;
}

async function open(...paths) {
  forget();
  await drop(paths);
}

export async function* sample() {
  await visit("tomography");
  const { stored } = yield* slice({});
  check(
    stored.method === "gridding" && stored.input === "phantom.tif",
    "the TIFF has its parameters",
  );
  for (let center = 115; center < 125; center += 0.25) set({ center });
  yield* slice({ filter: "hann", removeRings: true });
  set({ filter: "ramp", removeRings: "" });
  yield "the phantom's slice equals its command's";
}

export async function* state() {
  await open("scans/plain.h5");
  await succeeds();
  set({ row: 8 });
  check($("[data-save]").disabled, "an old result can be saved");
  await fails("outside the scan's rows 0..8", "#slice");
  yield* fill({ row: 2, center: 32.5, flat: "white.tif" });
  await fails("“Flat” is not a number", "#slice");
  yield* slice({ flat: 40000, dark: 90, angles: "-90..90" });
  check(text("code").includes("--center 32.5"), "a centre that was set is kept");
  set({ level: "" });
  await fails("“Level” is not a number", "#slice");
  yield* agrees({ level: 0.02, window: 0.03, format: "png" }, 0.01);
  set({ format: "tif" });

  dropFiles([new File(["no scan"], "<img src=x>.h5")]);
  await fails("<img src=x>.h5: it cannot be read as HDF5", "#slice");
  check(!$("img") && text("[name=scan] output").includes("<img"), "names stay text");
  check($("[name=flat] > input").value === "", "another scan has its own flat");
  yield "what is shown and saved belongs to the form";
}

export async function* files() {
  for (const path of INPUTS.filter((it) => /scans\/(sound|odd|faulty)-/.test(it))) {
    await open(path);
    await pause();
    const { warnings, corrections } = yield* slice({});
    check(corrections.length > 0 === path.includes("faulty"), `${path}: ${text(".corrections")}`);
    check(warnings.length > 0 === path.includes("odd"), `${path} warns of ${text(".warnings")}`);
    yield `${path} gives its command's slice, corrections and warnings`;
  }
  await open("scans/faulty-stuck.h5");
  for (const name of ["removeRings", "auto"]) {
    const { corrections } = yield* slice({ [name]: false });
    check(corrections.length === 0 && text("code").includes(" --no-"), text("code"));
    set({ [name]: "" });
  }
  yield "a correction can be forbidden";
  yield* looking.switches();
  yield* looking.cuts();
  yield* looking.projections();
  await open("scans/sound-no-theta.h5");
  await succeeds();
  await drop(["series/angles.txt"]);
  yield* slice({});
  check(/sound-no-theta.h5 --angles angles.txt/.test(text("code")), text("code"));
  await drop(["oak/seconds.txt"]);
  await open("scans/plain.h5");
  await settled();
  check($("[name=angles] > input").value === "seconds.txt", "angles for the next scan are dropped");
  yield* fill({ angles: "" });
  await open("scans/odd-pixels.h5");
  await succeeds();
  check(/with \d+ bad pixels replaced/.test(text(".summary")), text(".summary"));
  yield "angles may come before or after their scan, and replaced pixels are counted";
  await open("scans/linked.nxs");
  await fails("parts/frames.h5, which was not chosen", "#slice");
  await open("scans/linked.nxs", "series/frames/p_0.tif");
  await fails("which was not chosen", "#slice");
  await open("scans/virtual.h5");
  await fails("virtual dataset", "#slice");
  await open("scans/unwritten.h5");
  await fails("does not hold frames 40 to 43", "#slice");
  await open("scans/plain.h5", "scans/sound-lzf.h5");
  await fails("both scans", "#slice");
  await open("scans/linked.nxs", "scans/parts/frames.h5");
  await succeeds();
  await open("scans/linked.nxs", "scans/parts");
  yield* slice({});
  yield "linked files are followed, or named";

  await open("series");
  yield* slice({});
  const parts = text(".parts");
  check(
    ["angles.txt", "2 frames in series/flats/0.tif", "dark.tif", "notes.md"].every((it) =>
      parts.includes(it),
    ),
    parts,
  );
  await open("series/frames");
  await succeeds();
  for (const [name, path] of Object.entries({
    flat: "flats",
    dark: "dark.tif",
    angles: "angles.txt",
  }))
    await drop([`series/${path}`], $(`[name=${name}]`));
  check((yield* slice({})).warnings.length === 0, text(".warnings"));
  await drop(["7"], $("[name=flat]"));
  yield* slice({});
  const typed = yield* press("flat", "30100");
  check(typed === "30100" && $("[name=flat]").value === 30100, `typing over files gives ${typed}`);
  await open(...INPUTS.filter((it) => it.startsWith("oak/")));
  check(
    (yield* slice({})).warnings.length === 0 && /Unused.*seconds/.test(text(".parts")),
    text(".parts"),
  );
  check(text("code").endsWith("white_oak_row4.tif"), text("code"));
  yield "flats, darks and angles are found among the files, or added";
}

export async function* real() {
  if (!INPUTS.includes("real/tooth.h5")) return;
  for (const name of ["tooth.h5", "k11_diad"]) {
    await open(`real/${name}`);
    yield* slice({});
    yield `${name} gives its command's slice`;
  }
  await open("real/savu_tiffs");
  await fails("111 angles", "#slice");
  yield* slice({ angles: "-88.2..=91.8" });
  await open("real/k11_diad/k11-18014.nxs");
  await fails("k11-18014-imaging.h5, which was not chosen", "#slice");
  await open("real/frames_missing.nxs");
  await fails("pco1-24888.hdf", "#slice");
}

export async function* methods() {
  await open("scans/sound-nexus.nxs");
  const corrections = { paganin: 50, energy: 20, distance: 30, removeZingers: true, tilt: "0.5" };
  yield* slice(corrections);
  set({ paganin: "", energy: "", distance: "", removeZingers: "", tilt: "" });
  yield* slice({ views: 20, method: "tv", iterations: 10 }, 0.02);
  check($("#direct").grid && !$("#direct").hidden, "gridding is shown beside tv");
  set({ method: "gridding", views: 90 });
  yield* agrees({ mode: "volume" }, TOLERANCE);
  yield "corrections, tv from few views and a volume equal their commands'";

  const cone = "--source-to-axis 10 --source-to-detector 40 --pixel-size 200";
  yield* run(`cubelens phantom --size 48 --rows 24 ${cone} -o ../inputs/cone.h5`);
  INPUTS.push("cone.h5");
  await open("cone.h5");
  yield* agrees({ sourceToAxis: 10, sourceToDetector: 40, pixelSize: 200 }, TOLERANCE);
  yield* slice({ mode: "slice" });
  yield "a cone beam equals its command's";

  await open("scans/plain.h5");
  yield* slice({});
  check(!/--(source-to|pixel-size)/.test(text("code")), text("code"));
  yield "the next scan has its own geometry";
}

export async function* stopping() {
  await open("scans/plain.h5");
  await succeeds();
  yield* looking.stopping();
}
