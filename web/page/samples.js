// Generated pictures, so that every view has something to show at once.

import { contextOf, create, pngOf } from "./dom.js";

/** @import { Lens } from "./package/types.js" */

const [WIDTH, HEIGHT] = [512, 384];

/** @type {(lens: Lens) => number} Without a real GPU, the samples are smaller. */
const scaleFor = (lens) => (lens.device.isHardwareGpu ? 1 : 0.5);
/** @type {(lens: Lens) => number} */
export const phantomSize = (lens) => WIDTH * scaleFor(lens);

/**
 * A town by night: straight edges for the spectrum, every direction for the filters, and many
 * corners for SIFT. It reaches past the frame, so that it can be shifted and turned.
 * @param {CanvasRenderingContext2D} context
 */
function drawTown(context) {
  let seed = 11;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  /** @param {number} grey */
  const ink = (grey) => (context.fillStyle = context.strokeStyle = `rgb(${grey} ${grey} ${grey})`);
  /** @type {(x: number, y: number, radius: number) => void} */
  const disc = (x, y, radius) => {
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  };

  const sky = context.createLinearGradient(0, 0, 0, 300);
  sky.addColorStop(0, "#1c1c1c");
  sky.addColorStop(1, "#969696");
  context.fillStyle = sky;
  context.fillRect(-300, -300, 1100, 1000);
  for (let star = 0; star < 220; star++) {
    ink(150 + 105 * random());
    disc(800 * random() - 150, 330 * random() - 150, 0.7 + 2 * random() ** 4);
  }
  for (let ring = 10; ring > 0; ring--) {
    ink(ring % 2 ? 245 : 150);
    disc(390, 85, 5 * ring);
  }
  for (const [ground, grey] of [
    [300, 70],
    [390, 28],
  ]) {
    for (let left = -160, width; left < 680; left += width + 6) {
      const top = ground - 50 - 110 * random();
      width = 36 + 12 * Math.floor(4 * random());
      ink(grey + 36 * random());
      context.fill(
        new Path2D(
          `M${left} 700V${top}l${width / 2} ${-width * random() * 0.7}L${left + width} ${top}V700`,
        ),
      );
      for (let y = top + 8; y < 520; y += 16) {
        for (let x = left + 3; x < left + width - 6; x += 12) {
          ink(random() < 0.45 ? 160 + 95 * random() : grey / 2);
          if (random() < 0.8) context.fillRect(x, y, 6, 9);
        }
      }
    }
  }
  ink(235);
  context.lineWidth = 2;
  for (let spoke = 0; spoke < 20; spoke++) {
    const [x, y] = [
      110 + 78 * Math.cos((spoke * Math.PI) / 10),
      150 + 78 * Math.sin((spoke * Math.PI) / 10),
    ];
    context.stroke(new Path2D(`M110 150L${x} ${y}`));
    disc(x, y, 3 + 3 * random());
  }
}

/**
 * A grey TIFF file. A canvas's own files have four channels.
 * @param {Lens} lens
 * @param {string} name
 * @param {{ right?: number, down?: number, degrees?: number, zoom?: number }} [motion]
 */
export async function sample(lens, name, { right = 0, down = 0, degrees = 0, zoom = 1 } = {}) {
  const canvas = create("canvas", {
    width: WIDTH * scaleFor(lens),
    height: HEIGHT * scaleFor(lens),
  });
  const context = contextOf(canvas);
  const moved = new DOMMatrix().translate(canvas.width / 2 + right, canvas.height / 2 + down);
  context.setTransform(
    moved
      .rotate(degrees)
      .scale(zoom)
      .translate(-WIDTH / 2, -HEIGHT / 2),
  );
  drawTown(context);
  const grey = await lens.readPicture(new File([await pngOf(canvas)], "canvas.png"));
  return new File([await lens.encodeTiff(grey)], name);
}
