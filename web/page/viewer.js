// A picture that can be zoomed and panned, and tells the value under the pointer.

import { find, fitPixels, fromTemplate, rounded } from "./dom.js";
import { paint, spanOf } from "./paint.js";

/** @import { Grid } from "./package/types.js" */
/** @import { Span } from "./paint.js" */
/**
 * Draws over the picture, in its pixels. `hair` is the width of a thin line.
 * @typedef {(context: CanvasRenderingContext2D, hair: number) => void} Overlay
 */

const MAX_ZOOM = 256;
/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Viewer extends HTMLElement {
  /** @type {Grid | undefined} */
  grid;
  /** @type {HTMLCanvasElement | undefined} */
  painted;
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
      canvas.setPointerCapture(event.pointerId);
      this.#probe(this.#pointAt(event));
    };
    canvas.onpointermove = (event) => {
      if (canvas.hasPointerCapture(event.pointerId))
        this.#panBy([event.movementX, event.movementY]);
      this.#probe(this.#pointAt(event));
    };
    canvas.onpointerleave = () => this.#probe([-1, -1]);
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
   * A grid of the same shape keeps the zoom.
   * @param {Grid} grid
   * @param {{ span?: Span, overlay?: Overlay }} [options]
   */
  show(grid, { span = spanOf(grid), overlay } = {}) {
    const isAlike = String(grid.shape) === String(this.grid?.shape);
    [this.grid, this.painted, this.#overlay] = [grid, paint(grid, span), overlay];
    this.#zoomBy(isAlike ? 1 : 0);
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

  /** @param {MouseEvent} event */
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
    const value =
      channels === 1 && x >= 0 && x < columns ? this.grid?.data[y * columns + x] : undefined;
    find(this, ".probe", HTMLElement).textContent =
      value === undefined ? "" : `${x}, ${y}: ${rounded(value)}`;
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
    context.scale(scale, height / this.painted.height);
    Object.assign(context, { imageSmoothingEnabled: scale < 3, imageSmoothingQuality: "high" });
    context.drawImage(this.painted, 0, 0);
    context.translate(0.5, 0.5);
    context.lineWidth = devicePixelRatio / scale;
    this.#overlay?.(context, context.lineWidth);
  }
}

customElements.define("lens-viewer", Viewer);
