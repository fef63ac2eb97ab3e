// A picture that can be zoomed and panned, and tells the value under the pointer.

import { find, fitPixels, fromTemplate, rounded } from "./dom.js";
import { paint, spanOf } from "./paint.js";

/** @import { Grid } from "./package/types.js" */
/** @import { Span } from "./paint.js" */
/**
 * @typedef {object} Shown
 * @property {Grid} [grid]
 * @property {string} [note] why there is no grid
 * @property {string} [label] in place of the viewer's own
 * @property {Span} [span]
 * @property {number} [opaque]
 * @property {Overlay} [overlay]
 * @property {Scale} [scale] with it, a scale bar is drawn
 * @property {(x: number, y: number) => string} [read] what the pointer tells in place of a pixel's values
 * @property {(x: number, y: number) => void} [pick] hears of a click, and of a drag while the whole is in sight
 * @property {(right: number, down: number) => void} [turn] hears of such a drag and of the arrow keys, in pixels of the screen
 */
/**
 * The rows and the columns that a grid stands for, which may be more than it has, and the µm of each if known.
 * @typedef {{ shape: number[], pixel?: number[] }} Scale
 */
/**
 * Draws over the picture, in its pixels. `hair` is the width of a thin line.
 * @typedef {(context: CanvasRenderingContext2D, hair: number) => void} Overlay
 */

const MAX_ZOOM = 256;
/** They show through what is transparent. */
const CHECKERS = paint(
  {
    data: Float32Array.from({ length: 256 }, (_, at) => ((at >> 3) ^ (at >> 7)) & 1),
    shape: [16, 16],
  },
  [-3, 2],
);
/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/**
 * One, two or five times a power of ten, up to `most`, and the words for that length.
 * @param {number} most
 * @param {boolean} isMetric
 * @returns {[number, string]}
 */
function scaleBar(most, isMetric) {
  const power = 10 ** Math.floor(Math.log10(most));
  const length = power * ([5, 2].find((it) => it * power <= most) ?? 1);
  if (!isMetric) return [length, `${rounded(length)} pixel${length === 1 ? "" : "s"}`];
  const [factor, unit] = length < 1 ? [1e3, "nm"] : length < 1e3 ? [1, "µm"] : [1e-3, "mm"];
  return [length, `${rounded(length * Number(factor))} ${unit}`];
}

export class Viewer extends HTMLElement {
  /** @type {Grid | undefined} */
  grid;
  /** @type {HTMLCanvasElement | undefined} */
  painted;
  /** How that was painted. */
  #look = "";
  #hasAlpha = false;
  /** The shape of the last grid. Another of this shape keeps the zoom. */
  #shape = "";
  /** Where each finger or button that is down was last. @type {Map<number, number[]>} */
  #pointers = new Map();
  /** @type {Shown} */
  #shown = {};
  /** How far the pointer has been dragged, in pixels of the screen. */
  #dragged = 0;
  /** Where the pointer is. */
  #probed = [-1, -1];
  #zoom = 1;
  /** The point of the picture that is at the middle, in shares of its width and height. */
  #middle = [0.5, 0.5];

  get #canvas() {
    return find(this, "canvas", HTMLCanvasElement);
  }

  connectedCallback() {
    this.replaceChildren(fromTemplate("viewer"));
    const canvas = this.#canvas;
    canvas.ariaLabel = find(this, ".title", HTMLElement).textContent = this.getAttribute("label");
    this.hidden = this.hasAttribute("optional");
    this.querySelectorAll("button").forEach(
      (button, index) => (button.onclick = () => this.#zoomBy(index ? 2 : 0.5)),
    );
    new ResizeObserver(() => this.#draw()).observe(canvas);

    canvas.onpointerdown = (event) => {
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.#dragged = 0;
      this.#probe(this.#pointAt(event));
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      this.#drag(event);
      this.#probe(this.#pointAt(event));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onclick = (event) => this.#dragged < 4 && this.#pick(this.#pointAt(event));
    // A finger leaves as soon as it has tapped.
    canvas.onpointerleave = (event) => event.pointerType === "touch" || this.#probe([-1, -1]);
    canvas.ondblclick = () => this.#zoomBy(0);
    canvas.onwheel = (event) => {
      // Otherwise the wheel belongs to the page.
      if (!event.ctrlKey && document.activeElement !== canvas) return;
      event.preventDefault();
      this.#zoomBy(2 ** Math.max(-1, Math.min(1, -event.deltaY / 200)), this.#pointAt(event));
    };
    canvas.onkeydown = (event) => {
      const [arrow, factor] = [ARROWS[event.key], { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key]];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (arrow && this.#zoom > 1) this.#panBy(arrow.map((it) => 24 * it));
      else if (arrow && this.#shown.turn) this.#shown.turn(-24 * arrow[0], -24 * arrow[1]);
      else if (factor !== undefined) this.#zoomBy(factor);
      else return;
      event.preventDefault();
      this.#probe(this.#middle);
    };
  }

  /**
   * One pointer pans, and two pinch.
   * @param {PointerEvent} event
   */
  #drag(event) {
    const [before, now] = [this.#pointers.get(event.pointerId), [event.offsetX, event.offsetY]];
    if (!before) return;
    const other = [...this.#pointers.values()].find((it) => it !== before);
    this.#pointers.set(event.pointerId, now);
    const [right, down] = [now[0] - before[0], now[1] - before[1]];
    this.#dragged += Math.hypot(right, down);
    if (!other && this.#zoom > 1) return this.#panBy([right, down]);
    if (!other)
      return this.#shown.turn ? this.#shown.turn(right, down) : this.#pick(this.#pointAt(event));
    const [from, to] = [before, now].map(([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1);
    this.#zoomBy(to / from, this.#pointAt({ offsetX: other[0], offsetY: other[1] }));
  }

  /** @param {Shown} shown */
  show(shown) {
    const { grid, span = grid && spanOf(grid), opaque, note = "" } = shown;
    const look = String([span, opaque]);
    if (grid !== this.grid || look !== this.#look)
      this.painted = grid && span && paint(grid, span, { opaque });
    [this.grid, this.#look, this.#shown] = [grid, look, shown];
    if (this.hasAttribute("optional")) this.hidden = !grid;
    this.#canvas.ariaLabel = find(this, ".title", HTMLElement).textContent =
      shown.label ?? this.getAttribute("label");
    find(this, ".note", HTMLElement).textContent = note;
    this.classList.remove("old");
    this.#hasAlpha = opaque !== undefined;
    this.#probe(this.#probed);
    const shape = grid ? String(this.#extent()) : this.#shape;
    this.#zoomBy(shape === this.#shape ? 1 : 0);
    this.#shape = shape;
  }

  /** The rows and the columns that the pointer counts. */
  #extent() {
    return this.#shown.scale?.shape ?? this.grid?.shape.slice(0, 2) ?? [1, 1];
  }

  /** @param {number[]} point */
  #pick(point) {
    const [x, y] = this.#extent()
      .toReversed()
      .map((len, axis) => Math.max(0, Math.min(len - 1, Math.floor(point[axis] * len))));
    this.#shown.pick?.(x, y);
  }

  /** The width and the height of the whole picture on the screen. */
  #size() {
    const [rows, columns] = this.#extent().map(
      (len, axis) => len * (this.#shown.scale?.pixel?.[axis] ?? 1),
    );
    const { clientWidth, clientHeight } = this.#canvas;
    const scale = Math.min(clientWidth / columns, clientHeight / rows);
    const fitted = this.hasAttribute("stretch")
      ? [clientWidth, clientHeight]
      : [columns * scale, rows * scale];
    return fitted.map((it) => it * this.#zoom);
  }

  /** @param {{ offsetX: number, offsetY: number }} event */
  #pointAt({ offsetX, offsetY }) {
    const offsets = [
      offsetX - this.#canvas.clientWidth / 2,
      offsetY - this.#canvas.clientHeight / 2,
    ];
    return this.#size().map((size, axis) => this.#middle[axis] + offsets[axis] / size);
  }

  /** @param {number} factor */
  #zoomBy(factor, fixed = this.#middle) {
    const zoom = Math.max(1, Math.min(MAX_ZOOM, this.#zoom * factor));
    this.#middle = fixed.map(
      (point, axis) => point + ((this.#middle[axis] - point) * this.#zoom) / zoom,
    );
    this.#zoom = zoom;
    this.#canvas.classList.toggle("zoomed", zoom > 1);
    this.#panBy([0, 0]);
  }

  /** @param {number[]} pixels */
  #panBy(pixels) {
    const edge = 0.5 / this.#zoom;
    const moved = this.#size().map((size, axis) => this.#middle[axis] - (pixels[axis] / size || 0));
    this.#middle = moved.map((it) => Math.max(edge, Math.min(1 - edge, it)));
    this.#draw();
  }

  /** @param {number[]} point */
  #probe(point) {
    const [rows = 0, columns = 0, channels = 1] = this.grid?.shape ?? [];
    const [x, y] = [Math.floor(point[0] * columns), Math.floor(point[1] * rows)];
    const isInside = x >= 0 && x < columns && y >= 0 && y < rows;
    const values =
      this.grid?.data.subarray((y * columns + x) * channels).subarray(0, channels) ?? [];
    const place = this.#extent()
      .toReversed()
      .map((len, axis) => Math.floor(point[axis] * len));
    const text = () =>
      this.#shown.read?.(x, y) ?? Array.from(values, (it) => rounded(it)).join(" ");
    find(this, ".probe", HTMLElement).textContent =
      isInside && !this.#shown.turn ? `${place.join(", ")}: ${text()}` : "";
    this.#probed = point;
  }

  /** @param {number} width that of the whole picture on the screen */
  #drawScale(width) {
    const [bar, { scale }] = [find(this, ".scale", HTMLElement), this.#shown];
    bar.hidden = !scale || !(width > 0);
    if (!scale || bar.hidden) return;
    const perUnit = width / (scale.shape[1] * (scale.pixel?.[1] ?? 1));
    const [length, words] = scaleBar(this.#canvas.clientWidth / 4 / perUnit, Boolean(scale.pixel));
    bar.textContent = words;
    bar.style.width = `${length * perUnit}px`;
  }

  #draw() {
    const [canvas, [width, height]] = [
      this.#canvas,
      this.#size().map((it) => it * devicePixelRatio),
    ];
    const context = fitPixels(canvas);
    this.#drawScale(width / devicePixelRatio);
    if (!this.painted || !(width > 0)) return;
    const scale = width / this.painted.width;
    context.translate(
      canvas.width / 2 - this.#middle[0] * width,
      canvas.height / 2 - this.#middle[1] * height,
    );
    if (this.#hasAlpha) {
      context.fillStyle = context.createPattern(CHECKERS, "repeat") ?? "";
      context.fillRect(0, 0, width, height);
    }
    context.scale(scale, height / this.painted.height);
    Object.assign(context, { imageSmoothingEnabled: scale < 3, imageSmoothingQuality: "high" });
    context.drawImage(this.painted, 0, 0);
    context.translate(0.5, 0.5);
    context.lineWidth = devicePixelRatio / scale;
    this.#shown.overlay?.(context, context.lineWidth);
  }
}

customElements.define("lens-viewer", Viewer);
