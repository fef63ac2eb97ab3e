//! A few labelled images with their scale bars, beside a histogram.

use ndarray::{Array2, ArrayViewMut2, Axis, s};

use super::Picture;
use super::sheets::{reduce, write_label};
use crate::view::{grey_of, viewing_window};

/// Each panel is a square of this side, with a strip for words above and below it.
const SIDE: usize = 480;
const STRIP: usize = 28;
const MARGIN: usize = 8;
/// A few rows are stretched to this, so that they can be seen.
const THINNEST: usize = 16;
const BINS: usize = 120;
const GROUND: u8 = 32;

/// An image to be drawn.
#[derive(Clone, Debug)]
pub struct Panel {
    /// Its title, in ASCII.
    pub label: String,
    /// Its pixels.
    pub values: Array2<f32>,
    /// Its height and its width, in µm or in pixels.
    pub size: [f64; 2],
}

/// One, two or five times a power of ten, up to `most`, and the words for that length.
fn scale_bar(most: f64, is_metric: bool) -> (f64, String) {
    let power = 10f64.powf(most.log10().floor());
    let length = power * [5.0, 2.0].into_iter().find(|&it| it * power <= most).unwrap_or(1.0);
    let (factor, unit) = match length {
        _ if !is_metric => (1.0, "pixels"),
        ..1.0 => (1e3, "nm"),
        ..1e3 => (1.0, "um"),
        _ => (1e-3, "mm"),
    };
    (length, format!("{} {unit}", (length * factor) as f32))
}

fn label(tile: &mut ArrayViewMut2<u8>, [top, left]: [usize; 2], text: &str) {
    write_label(tile.slice_mut(s![top + 6.., left..]), text, 2, GROUND);
}

fn draw_image(mut tile: ArrayViewMut2<u8>, panel: &Panel, window: [f64; 2], is_metric: bool) {
    let scale = SIDE as f64 / panel.size[0].max(panel.size[1]);
    let [height, width] =
        panel.size.map(|length| ((length * scale) as usize).clamp(THINNEST, SIDE));
    let (rows, columns) = panel.values.dim();
    let values = reduce(panel.values.view(), (rows / height).min(columns / width).max(1));
    let [top, left] = [STRIP + (SIDE - height) / 2, (SIDE - width) / 2];
    for ((y, x), grey) in
        tile.slice_mut(s![top..top + height, left..left + width]).indexed_iter_mut()
    {
        *grey = grey_of(values[(y * values.nrows() / height, x * values.ncols() / width)], window);
    }
    label(&mut tile, [0, 0], &panel.label);
    let (length, words) = scale_bar(SIDE as f64 / 3.0 / scale, is_metric);
    let bar = ((length * scale).round() as usize).min(SIDE / 2);
    tile.slice_mut(s![STRIP + SIDE + 10..STRIP + SIDE + 16, ..bar]).fill(u8::MAX);
    label(&mut tile, [STRIP + SIDE, bar + MARGIN], &words);
}

/// The counts within the window, on a logarithmic scale.
fn draw_histogram(mut tile: ArrayViewMut2<u8>, values: &[f32], [low, high]: [f64; 2]) {
    let mut counts = [0.0f64; BINS];
    let shares = values.iter().map(|&value| (f64::from(value) - low) / (high - low));
    for share in shares.filter(|share| (0.0..=1.0).contains(share)) {
        counts[((share * BINS as f64) as usize).min(BINS - 1)] += 1.0;
    }
    let tallest = counts.into_iter().fold(1.0, f64::max).ln_1p();
    for (bin, count) in counts.into_iter().enumerate() {
        let (height, left) = ((SIDE as f64 * count.ln_1p() / tallest) as usize, bin * SIDE / BINS);
        tile.slice_mut(s![STRIP + SIDE - height..STRIP + SIDE, left..left + SIDE / BINS - 1])
            .fill(200);
    }
    let [low, high] = [low, high].map(|end| {
        format!("{end:.3e}").parse::<f32>().map_or(String::new(), |it| format!("{it:?}"))
    });
    label(&mut tile, [0, 0], "histogram, logarithmic");
    label(&mut tile, [STRIP + SIDE, 0], &low);
    label(&mut tile, [STRIP + SIDE, SIDE.saturating_sub(16 * high.len())], &high);
}

/// The panels in two columns, and then a histogram. If they `share_window`, that is of them all, and else of the first.
pub fn draw(panels: &[Panel], is_metric: bool, share_window: bool) -> Picture {
    let counted = panels.iter().take(if share_window { panels.len() } else { 1 });
    let values = Vec::from_iter(counted.flat_map(|panel| panel.values.iter().copied()));
    let window = viewing_window(values.iter().copied());
    let [down, across] = [SIDE + 2 * STRIP + MARGIN, SIDE + MARGIN];
    let mut sheet = Array2::from_elem(((panels.len() / 2 + 1) * down, 2 * across + MARGIN), GROUND);
    for place in 0..=panels.len() {
        let [top, left] = [place / 2 * down, MARGIN + place % 2 * across];
        let tile = sheet.slice_mut(s![top..top + down, left..left + SIDE]);
        match panels.get(place) {
            Some(panel) if share_window => draw_image(tile, panel, window, is_metric),
            Some(panel) => {
                draw_image(tile, panel, viewing_window(panel.values.iter().copied()), is_metric)
            }
            None => draw_histogram(tile, &values, window),
        }
    }
    Picture::from_bytes(sheet.insert_axis(Axis(0)).insert_axis(Axis(3)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_scale_bar_has_a_round_length_in_a_fitting_unit() {
        let words = [(0.07, true), (260.0, true), (1400.0, true), (99.0, false)]
            .map(|(most, is_metric)| super::scale_bar(most, is_metric).1);
        assert_eq!(words, ["50 nm", "200 um", "1 mm", "50 pixels"]);
    }
}
