// The values that are shown as black and as white.

import { find, rounded } from "../../dom.js";
import { histogram, spanOf } from "../../paint.js";

/** @import { State } from "../../form.js" */
/** @import { Grid } from "../../package/types.js" */
/** @import { Span } from "../../paint.js" */
/** @import { Outcome, View } from "../../view.js" */

/**
 * The sliders follow the data until the user moves them.
 * @param {View} view
 * @param {State} state
 * @param {Outcome} outcome
 * @param {Grid} grid
 * @returns {Span}
 */
export function windowOf(view, state, outcome, grid) {
  const [all, [low, high]] = [spanOf(grid, 0), spanOf(grid)];
  const { level = Number(rounded((low + high) / 2)), window = Number(rounded(high - low)) } = state;
  if (!(window > 0)) throw new Error("“Window” must be above 0");
  const span = /** @type {Span} */ (
    [level - window / 2, level + window / 2].map((it) => Number(rounded(it, 7)))
  );
  outcome.drawings.push(() => {
    view.slider("level").suggest(...all, level);
    view.slider("window").suggest((all[1] - all[0]) / 1000, 1.5 * (all[1] - all[0]), window);
    find(view.form, ".histogram", HTMLElement).append(histogram(grid, all, span));
  });
  return span;
}
