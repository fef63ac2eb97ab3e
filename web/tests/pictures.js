// The views of pictures.

import { spanOf } from "../paint.js";
import {
  $,
  agrees,
  check,
  checkClose,
  drop,
  dropFiles,
  fails,
  fill,
  forget,
  inputs,
  pause,
  point,
  runShown,
  savedTexts,
  set,
  succeeds,
  text,
  visit,
} from "./visitor.js";

/** A sample of 8 bits may round the other way. */
const TOLERANCE = 2e-3;
const pair = (kind) => ["a", "b"].map((side) => `pictures/${kind} ${side}.png`);

export async function* samples() {
  forget();
  await visit("fourier");
  yield* agrees({}, 1e-5);
  yield* agrees({ mode: "correlate" }, 1e-5);
  const { shift } = yield* agrees({ mode: "register" }, 1e-3);
  check(Math.hypot(shift[0] + 21, shift[1] - 37) < 0.1, `the shift is ${shift}`);
  await visit("filters");
  yield* agrees({}, 1e-4);
  check(
    $(".gallery").children.length === 40 && $("#picture").grid,
    "the picture and the bank are shown",
  );
  await visit("sift");
  const native = yield* runShown();
  const [, matches, inliers] = text(".summary").match(/(\d+) matches, (\d+) inliers/);
  const isNear = (count, expected) => expected > 50 && Math.abs(count / expected - 1) < 0.02;
  check(isNear(matches, native.matches) && isNear(inliers, native.inliers), text(".summary"));
  yield "the samples give their commands' results";
}

export async function* colours() {
  for (const kind of ["-colour", "transparent"]) {
    await visit("fourier");
    await drop(pair(kind));
    for (const mode of ["blur", "edges", "register"])
      for (const format of ["tif", "png"]) yield* agrees({ mode, format }, TOLERANCE);
    for (const mode of ["add", "mul", "correlate"]) yield* agrees({ mode }, 1e-5);

    await visit("filters");
    await drop(pair(kind).slice(0, 1));
    yield* agrees({ mode: "dog", format: "tif" }, 0.02, ["result", "map"]);
    yield* agrees({ mode: "hmax", format: "png" }, 0.02, ["result", "map"]);

    await visit("sift");
    await drop(pair(kind));
    set({ format: "lowe", maxFeatures: 20 });
    await succeeds();
    check(text(".summary").includes("the strongest 20"), text(".summary"));
    yield* runShown();
    for (const key of ["a", "b", "matches"]) {
      const numbers = (await savedTexts(key)).map((it) => it.match(/-?[\d.]+/g).map(Number));
      checkClose(...numbers, 1e-3, `the file of ${key}`);
    }
    yield `each command gives the saved file for a ${kind} picture`;
  }
}

export async function* orientation() {
  await visit("sift");
  await drop(["pictures/turned.jpg", "pictures/stranger.jpg"]);
  for (const format of ["colmap", "lowe"]) {
    yield* fill({ format, maxFeatures: 20 });
    await succeeds();
    yield* runShown();
    const numbers = (await savedTexts("a")).map((it) => it.match(/-?[\d.]+/g).map(Number));
    checkClose(...numbers, 1e-3, `the file for ${format}`);
  }
  yield "a turned photo's features are saved as the command saves them";

  const [jpeg, png] = await inputs("pictures/stranger.jpg", "pictures/logo.png");
  dropFiles([new File([jpeg], "a.jpg"), new File([png], "a.png")]);
  await pause();
  await succeeds();
  check(/a\.jpg\.key.*a\.png\.key/s.test(text("code")), text("code"));
  await visit("filters");
  set({ mode: "gabor" });
  await drop(["pictures/wide stripes.png"]);
  await pause();
  await succeeds();
  yield* point("#orientation canvas", [0.5, 0.5]);
  const { data, shape } = $("#orientation").grid;
  const middle = data.subarray(3 * (shape[1] * (shape[0] >> 1) + (shape[1] >> 1))).subarray(0, 3);
  check(
    Math.max(...middle) > 150 && text("#orientation .probe").includes(": 45°"),
    `${middle}, ${text("#orientation .probe")}`,
  );
  const bluish = {
    data: Float32Array.from({ length: 921_600 }, (_, at) => (at % 3) * 100 + (at % 7)),
    shape: [480, 640, 3],
  };
  check(spanOf(bluish)[1] > 200, "the window is that of one channel");
  yield "names stay apart, wide stripes have their angle, and a window holds all colours";
}

export async function* state() {
  await visit("fourier");
  await drop(["pictures/logo.png"]);
  yield* agrees({ mode: "blur", format: "png" }, TOLERANCE);
  const { data } = $("#first").painted.getContext("2d").getImageData(0, 20, 50, 1);
  check(data[4 * 2 + 3] === 0 && data[4 * 25 + 3] === 255, "a logo is transparent");
  set({ sigma: -1 });
  await fails("“Sigma”", "#result");
  set({ sigma: 2, mode: "register" });
  await fails("choose two of one size", "#result");
  const [good] = await inputs("pictures/-colour a.png");
  dropFiles([good, new File([good.slice(0, 2000)], "cut.png")]);
  await fails("cut.png: it is cut short", "#result");
  dropFiles([new File(["P5 60000 60000 255\n"], "huge.pgm")], $("#second"));
  await fails("limit", "#result");
  await drop(["pictures/stranger.jpg"], $("#second"));
  await succeeds();
  check(
    text("[name=a] output").includes("colour") &&
      text(".answer").includes("unsure") &&
      text(".warnings"),
    text(".summary"),
  );
  $(".copy").click();
  for (let tries = 0; tries < 500 && text(".copy") === "Copy"; tries++) await pause();
  check(text(".copy") !== "Copy", "copying gives a sign");

  await visit("sift");
  await drop(["pictures/-colour a.png"], $("#keypoints-a"));
  await drop(["pictures/stranger.jpg"], $("#keypoints-b"));
  await succeeds();
  check(!$("#overlay").grid && text("#overlay .note").includes("no homography"), text(".summary"));
  yield "bad pictures and settings leave no result, and unrelated ones say so";
}

export async function* touch() {
  await visit("fourier");
  const canvas = $("#first canvas");
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const finger = (type, pointerId, x) =>
    canvas.dispatchEvent(
      new PointerEvent(type, {
        pointerId,
        pointerType: "touch",
        clientX: left + width / 2 + x,
        clientY: top + height / 2,
      }),
    );
  for (const type of ["pointerdown", "pointerup", "pointerleave"]) finger(type, 1, 0);
  check(/^\d+, \d+: \d+ \d+ \d+$/.test(text("#first .probe")), "a tap probes");
  finger("pointerdown", 1, 0);
  finger("pointerdown", 2, 10);
  finger("pointermove", 2, 40);
  check(canvas.classList.contains("zoomed"), "a pinch zooms");
  yield "fingers probe and zoom";
}
