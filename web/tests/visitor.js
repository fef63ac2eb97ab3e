// Uses the page as a visitor does, and runs the commands that it shows.

let section;
export const $ = (selector) => section.querySelector(selector);
export const text = (selector) => $(selector).textContent;
export const pause = (milliseconds = 20) =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));
const fetched = (path) =>
  fetch(new URL(path, new URL("..", import.meta.url)), { cache: "no-store" });
const bytesAt = async (path) => (await fetched(path)).arrayBuffer();
export const INPUTS = await (await fetched("inputs/index.json")).json();

export function check(condition, message) {
  if (!condition) throw new Error(message);
}

/** Waits for the view, and gives its complaint. */
export async function settled() {
  do await pause();
  while (section.hidden || section.ariaBusy !== "false");
  return text(".problem");
}

export async function succeeds() {
  const problem = await settled();
  check(problem === "", problem);
}

/** Nothing of an earlier result may be left. */
export async function fails(words, viewer) {
  const problem = await settled();
  check(problem.includes(words), `"${problem}" lacks "${words}"`);
  const buttons = [...section.querySelectorAll("[data-save], .copy")];
  const isClear =
    !$(viewer).grid && text("code") + text(".summary") === "" && buttons.every((it) => it.disabled);
  check(isClear, `a result is left beside "${problem}"`);
}

export function visit(name) {
  location.hash = name;
  section = document.querySelector(`[data-view=${name}]`);
  return succeeds();
}

const field = (name) => $(`[name=${name}] > input`) ?? $(`[name=${name}]`);

/** Changes the form at once, for tests of timing. */
export function set(values) {
  for (const [name, value] of Object.entries(values)) {
    const control = field(name);
    control[control.type === "checkbox" ? "checked" : "value"] = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

/** WebDriver's code of that key. */
const BACKSPACE = "\uE003";

/** Types into a field at its caret, with the browser's own keyboard events. It gives the field's text. */
export async function* press(name, keys) {
  const control = field(name);
  control.closest("details")?.setAttribute("open", "");
  control.focus();
  yield { keys };
  return control.value;
}

/** Changes the form as a visitor does, who types over what a field has. */
export async function* fill(values) {
  for (const [name, value] of Object.entries(values)) {
    const control = field(name);
    if (!control.matches("[type=text], [type=number]")) {
      set({ [name]: value });
      continue;
    }
    // A view that ends its work may suggest another value.
    await settled();
    control.closest("details")?.setAttribute("open", "");
    control.select();
    const typed = yield* press(name, String(value) || BACKSPACE);
    check(typed === String(value), `${name} has "${typed}" after typing "${value}"`);
  }
}

/** Drags the browser's own pointer over an element, through points in shares of its width and height. */
export async function* point(selector, ...points) {
  $(selector).scrollIntoView({ block: "center" });
  const { left, top, width, height } = $(selector).getBoundingClientRect();
  yield { pointer: points.map(([x, y]) => [left + x * width, top + y * height].map(Math.round)) };
}

/** The files that the page has been given, by the names that its commands have for them. */
const given = new Map();

export function dropFiles(files, target = section) {
  const dataTransfer = new DataTransfer();
  files.forEach((file) => dataTransfer.items.add(file));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}

/** Files and folders of the inputs, each under its own name. */
export async function inputs(...paths) {
  const named = paths.flatMap((path) =>
    INPUTS.filter((it) => it === path || it.startsWith(`${path}/`)).map((it) => [
      it,
      it.slice(path.lastIndexOf("/") + 1),
    ]),
  );
  const isLoose = named.length > 1 && section.dataset.view === "tomography";
  for (const [path, name] of named) {
    given.set(name, path);
    if (isLoose) given.set(`FOLDER/${name}`, path);
  }
  return Promise.all(
    named.map(async ([path, name]) => new File([await bytesAt(`inputs/${path}`)], name)),
  );
}

export async function drop(paths, target) {
  dropFiles(await inputs(...paths), target);
}

/** The name and the bytes of what a button saves. */
export async function saved(key) {
  const { click } = HTMLAnchorElement.prototype;
  let link;
  HTMLAnchorElement.prototype.click = function () {
    link = this;
  };
  $(`[data-save=${key}]`).click();
  await succeeds();
  HTMLAnchorElement.prototype.click = click;
  return [link.download, new Uint8Array(await bytesAt(link.href))];
}

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** Runs lines of a shell in the folder `run`, and gives the last report. */
export async function* run(commands, files = {}) {
  const report = yield { commands: `mkdir -p run; cd run\n${commands}`, files };
  check(!report?.failure, `${commands}\n${report?.failure}`);
  return report;
}

/** Runs the shown commands beside the files that they may name. */
export async function* runShown() {
  const files = {};
  const lines = ["rm -rf ./*"];
  for (const link of section.querySelectorAll("a[download]:not([hidden])")) {
    files[link.download] = [...new Uint8Array(await bytesAt(link.href))];
    lines.push(`cp ../${link.download} .`);
  }
  for (const [name, path] of given) {
    const folder = name.slice(0, name.lastIndexOf("/") + 1);
    const isNamed =
      section.dataset.view !== "tomography" || text("code").includes(name.split("/")[0]) || folder;
    if (isNamed)
      lines.push(
        `${folder && `mkdir -p ${quoted(folder)};`} ln ${quoted(`../inputs/${path}`)} ${quoted(`./${name}`)}`,
      );
  }
  return yield* run([...lines, text("code")].join("\n"), files);
}

export const forget = () => given.clear();

export async function numbersAt(name) {
  const bytes = await bytesAt(name);
  const start = 10 + new DataView(bytes).getUint16(8, true);
  return {
    header: new TextDecoder().decode(bytes.slice(10, start)),
    values: new Float32Array(bytes, start),
  };
}

export function checkClose(actual, expected, tolerance, name) {
  const size = (values) => Math.sqrt(values.reduce((sum, it) => sum + it * it, 0));
  const error = size(expected.map((it, index) => it - actual[index])) / size(expected);
  check(actual.length === expected.length && error < tolerance, `${name} is off by ${error}`);
}

/** The parameters that a volume's TIFF has. */
function parameters(bytes) {
  return JSON.parse(
    new TextDecoder("latin1")
      .decode(bytes)
      .match(/\{"allow_negative.*?\}\0/)?.[0]
      .slice(0, -1) ?? "{}",
  );
}

/**
 * Fills in the form, and compares what each button saves with the file that the shown commands write, and the
 * warnings with theirs. It gives their last report, with the values of the first file.
 */
export async function* agrees(values, tolerance, keys = ["result"]) {
  yield* fill(values);
  await succeeds();
  const report = yield* runShown();
  for (const list of ["warnings", "corrections"]) {
    const shown = [...$(`.${list}`).children].map((it) => it.textContent);
    check(
      shown.length === (report[list] ?? []).length,
      `the page has the ${list} ${shown}, and the command ${JSON.stringify(report[list])}`,
    );
  }
  for (const key of keys) {
    const [name, bytes] = await saved(key);
    const own = `saved.${name.split(".").pop()}`;
    const decode = (from, to) => `cubelens blur ${quoted(from)} --sigma 0 -o ${to}`;
    yield* run(`${decode(`../${own}`, "page.npy")}\n${decode(`./${name}`, "command.npy")}`, {
      [own]: [...bytes],
    });
    const [page, command] = [await numbersAt("run/page.npy"), await numbersAt("run/command.npy")];
    check(page.header === command.header, `${name} is ${page.header}, not ${command.header}`);
    checkClose(page.values, command.values, tolerance, name);
    const theirs = await bytesAt(`run/${name}`);
    const [stored, expected] = [bytes, theirs].map(parameters);
    for (const [key, value] of Object.entries(expected)) {
      const isNear =
        typeof value === "number" && Math.abs(stored[key] - value) < 1e-2 * Math.abs(value);
      check(
        isNear || JSON.stringify(stored[key]) === JSON.stringify(value),
        `${name} has the ${key} ${stored[key]}, not ${value}`,
      );
    }
    const isSameSize = bytes.length === theirs.byteLength;
    check(
      isSameSize || name.endsWith(".png") || "method" in stored,
      `${name} has other tags than the command's`,
    );
    report.values ??= command.values;
    report.stored ??= stored;
  }
  return report;
}

/** The text that a button saves, and that of the shown commands' file. */
export async function savedTexts(key) {
  const [name, bytes] = await saved(key);
  return [bytes, await bytesAt(`run/${name}`)].map((it) => new TextDecoder().decode(it));
}
