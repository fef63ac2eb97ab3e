// A picture that can be zoomed and panned, and tells the value under the pointer.

import { find, fitPixels, fromTemplate, rounded } from "./dom.js";
import { paint, spanOf } from "./paint.js";

/** @import { Grid } from "./package/types.js" */
/** @import { Span } from "./paint.js" */
/**
 * A grid, or a note on why there is none.
 * @typedef {{ grid?: Grid, span?: Span, opaque?: number, overlay?: Overlay, note?: string }} Shown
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

export class Viewer extends HTMLElement {
  /** @type {Grid | undefined} */
  grid;
  /** @type {HTMLCanvasElement | undefined} */
  painted;
  /** How that was painted. */
  #look = "";
  #hasAlpha = false;
  /** Of the last grid. Another of this shape keeps the zoom. */
  #shape = "";
  /** Where each finger or button that is down was last. @type {Map<number, number[]>} */
  #pointers = new Map();
  /** @type {Overlay | undefined} */
  #overlay;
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
    this.querySelectorAll("button").forEach(
      (button, index) => (button.onclick = () => this.#zoomBy(index ? 2 : 0.5)),
    );
    new ResizeObserver(() => this.#draw()).observe(canvas);

    canvas.onpointerdown = (event) => {
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      this.#probe(this.#pointAt(event));
      if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      this.#drag(event);
      this.#probe(this.#pointAt(event));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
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
    if (!other) return this.#panBy([now[0] - before[0], now[1] - before[1]]);
    const [from, to] = [before, now].map(([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1);
    this.#zoomBy(to / from, this.#pointAt({ offsetX: other[0], offsetY: other[1] }));
  }

  /** @param {Shown} shown */
  show({ grid, span = grid && spanOf(grid), opaque, overlay, note = "" }) {
    const look = String([span, opaque]);
    if (grid !== this.grid || look !== this.#look)
      this.painted = grid && span && paint(grid, span, { opaque });
    [this.grid, this.#look, this.#overlay] = [grid, look, overlay];
    find(this, ".note", HTMLElement).textContent = note;
    this.#hasAlpha = opaque !== undefined;
    this.#probe([-1, -1]);
    const shape = grid ? String(grid.shape.slice(0, 2)) : this.#shape;
    this.#zoomBy(shape === this.#shape ? 1 : 0);
    this.#shape = shape;
  }

  /** The width and the height of the whole picture on the screen. */
  #size() {
    const [rows, columns] = this.grid?.shape ?? [1, 1];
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
    find(this, ".probe", HTMLElement).textContent = isInside
      ? `${x}, ${y}: ${Array.from(values, (it) => rounded(it)).join(" ")}`
      : "";
  }

  #draw() {
    const [canvas, [width, height]] = [
      this.#canvas,
      this.#size().map((it) => it * devicePixelRatio),
    ];
    const context = fitPixels(canvas);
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
    this.#overlay?.(context, context.lineWidth);
  }
}

customElements.define("lens-viewer", Viewer);
