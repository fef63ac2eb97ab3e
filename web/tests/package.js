// The package, as a program uses it.

import { open } from "../package/index.js";
import { check, inputs } from "./visitor.js";

const refusal = (promise) => promise.then(() => "", String);

export async function* calls() {
  const progress = [];
  const lens = await open({ backend: "cpu", onProgress: (it) => progress.push(it) });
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
  const [photo] = await inputs("pictures/transparent a.png");
  const grey = await lens.readPicture(photo);
  check(
    String(Object.keys(grey)) === "data,shape,white" && grey.shape.length === 2,
    "a picture is read as grey",
  );

  const image = await lens.openImage((await inputs("pictures/-colour a.png"))[0]);
  const blurred = await lens.blur(image, { sigma: 1 });
  const again = await lens.openImage(new File([await lens.encodeTiff(blurred)], "a.tif"));
  check(
    String(again.shape) === "96,120,3" && again.data[500] === blurred.data[500],
    `a colour TIFF is ${again.shape}`,
  );
  check((await lens.sift(image)).keypoints.length > 0, "an image has features");
  const [odd] = await inputs("scans/faulty-no-flat.h5");
  const { warnings } = await (await lens.openScan(odd)).examine({ auto: false });
  check(
    warnings.length > 0 && warnings.every((it) => !/`\w+-/.test(it.message)),
    JSON.stringify(warnings),
  );

  const [file] = await inputs("scans/plain.h5");
  const transfer = new DataTransfer();
  transfer.items.add(file);
  for (const source of [file, [file], transfer.files]) {
    const degrees = Array.from({ length: 90 }, (_, view) => 2 * view);
    const { shape, parts } = await lens.openScan(source, { angles: degrees, flat: 30100 });
    check(
      String([shape, parts.degrees, parts.flat]) === "90,8,64,0,178,30100 counts",
      JSON.stringify(parts),
    );
  }
  const scan = await lens.openScan(file);
  const typo = await refusal(scan.slice({ fliter: "hann" }));
  check(typo.includes("no option fliter; the nearest is `filter`"), typo);
  const wrong = await refusal(scan.slice({ ringSize: -1 }));
  check(wrong.includes("ringSize: expected a whole number"), wrong);
  const [one, all] = [
    await scan.slice({ row: 3, ringSize: 9 }),
    await scan.volume({ rows: 3, ringSize: 9 }),
  ];
  check(String(one.data) === String(all.data), "a slice is that of the volume");
  const stopped = refusal(scan.slice({ method: "sirt", iterations: 100_000 }));
  lens.cancel();
  check((await stopped).startsWith("AbortError"), "a call can be cancelled");
  check(
    String((await scan.volume({ rows: [2, 7] })).shape) === "5,64,64" && progress.at(-1).done === 5,
    "a volume has progress",
  );
  lens.close();
  check((await refusal(lens.phantom(8))).includes("closed"), "a closed lens refuses");
  yield "the package refuses bad calls, keeps scans apart, and can be stopped";
}

/** This lens's first worker loses its device. */
export async function* lostDevice() {
  const Original = Worker;
  let started = 0;
  globalThis.Worker = function (url, options) {
    return new Original(started++ ? url : new URL("./losing-worker.js", import.meta.url), options);
  };
  const stages = new Set();
  const lens = await open({ backend: "wgpu", onProgress: ({ stage }) => stages.add(stage) });
  const blur = () => lens.blur({ data: new Float32Array(64).fill(2), shape: [8, 8] }, { sigma: 1 });
  const message = await blur().then(() => "nothing", String);
  check(message.includes("device"), `a lost device gives ${message}`);
  check(Math.abs((await blur()).data[9] - 2) < 1e-5 && started === 2, "the device is opened again");
  check(stages.has("compiling"), "compiling is announced");
  globalThis.Worker = Original;
  lens.close();
  yield "a lost device gives its message, and the next call works";
}
