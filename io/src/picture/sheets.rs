//! Pictures that show many values at a glance.

use font8x8::{BASIC_FONTS, UnicodeFonts};
use ndarray::{Array2, Array4, ArrayView2, ArrayView3, ArrayViewMut2, Axis, s};

use super::Picture;
use crate::view::{grey_of, scale_for_viewing, viewing_window};

/// A smaller tile is enlarged toward this side, and on a sheet of several a larger one is reduced
/// to the second.
const SIDES: (usize, usize) = (128, 512);
const GAP: usize = 4;

/// The means of blocks of `factor × factor`.
pub(super) fn reduce(page: ArrayView2<f32>, factor: usize) -> Array2<f32> {
    let (height, width) = page.dim();
    Array2::from_shape_fn((height.div_ceil(factor), width.div_ceil(factor)), |(y, x)| {
        let block =
            s![y * factor..height.min((y + 1) * factor), x * factor..width.min((x + 1) * factor)];
        page.slice(block).mean().unwrap_or(0.0)
    })
}

/// Pages side by side, each scaled for viewing by itself. It takes them a few at a time.
pub struct Sheet {
    pixels: Array4<u8>,
    columns: usize,
    /// The pixels from one page to the next.
    down: usize,
    across: usize,
    zoom: usize,
    reduction: usize,
    placed: usize,
}

impl Sheet {
    /// For `(pages, height, width)`, in rows of `columns`.
    pub fn new((count, height, width): (usize, usize, usize), columns: usize) -> Self {
        let longest = height.max(width).max(1);
        let columns = columns.clamp(1, count.max(1));
        let zoom = (SIDES.0 / longest).max(1);
        let reduction = if count > 1 { longest.div_ceil(SIDES.1) } else { 1 };
        let [down, across] = [height, width].map(|len| len.div_ceil(reduction) * zoom + GAP);
        let shape =
            (1, (count.div_ceil(columns) * down).saturating_sub(GAP), columns * across - GAP, 1);
        let pixels = Array4::from_elem(shape, u8::MAX);
        Self { pixels, columns, down, across, zoom, reduction, placed: 0 }
    }

    /// Places the next pages.
    ///
    /// # Panics
    /// If they are more or smaller than the sheet was made for.
    pub fn add(&mut self, pages: ArrayView3<'_, f32>) {
        let Self { columns, down, across, zoom, .. } = *self;
        for page in pages.outer_iter() {
            let tile = scale_for_viewing(reduce(page, self.reduction).view());
            let (top, left) = (self.placed / columns * down, self.placed % columns * across);
            let mut place =
                self.pixels.slice_mut(s![0, top..top + down - GAP, left..left + across - GAP, 0]);
            place.indexed_iter_mut().for_each(|((y, x), grey)| *grey = tile[(y / zoom, x / zoom)]);
            self.placed += 1;
        }
    }

    /// The sheet as it is.
    pub fn into_picture(self) -> Picture {
        Picture::from_bytes(self.pixels)
    }
}

/// Writes white letters of 8 × `zoom` pixels into the top left corner, as far as they fit.
pub(super) fn write_label(mut pixels: ArrayViewMut2<u8>, text: &str, zoom: usize, ground: u8) {
    let glyphs =
        Vec::from_iter(text.chars().map(|letter| BASIC_FONTS.get(letter).unwrap_or_default()));
    let (height, width) =
        ((8 * zoom).min(pixels.nrows()), (8 * zoom * glyphs.len()).min(pixels.ncols()));
    for ((y, x), grey) in pixels.slice_mut(s![..height, ..width]).indexed_iter_mut() {
        let is_set = glyphs[x / zoom / 8][y / zoom] >> (x / zoom % 8) & 1 == 1;
        *grey = if is_set { u8::MAX } else { ground };
    }
}

/// A [`Sheet`] with a label in the corner of each page.
pub fn labelled_sheet(pages: ArrayView3<'_, f32>, columns: usize, labels: &[String]) -> Picture {
    let mut sheet = Sheet::new(pages.dim(), columns);
    sheet.add(pages);
    let Sheet { pixels: mut sheet, columns, down, across, .. } = sheet;
    let zoom = (across / 200).max(1);
    for (index, label) in labels.iter().enumerate().take(pages.dim().0) {
        let (top, left) = (index / columns * down, index % columns * across);
        let page = sheet.slice_mut(s![0, top..top + down - GAP, left..left + across - GAP, 0]);
        write_label(page, label, zoom, 0);
    }
    Picture::from_bytes(sheet)
}

/// Orientations as hues, from red at 0° through green at 60° and blue at 120°, each as bright
/// as its strength.
///
/// # Panics
/// If the two differ in shape.
pub fn orientation_colours(
    degrees: ArrayView2<'_, f32>,
    strengths: ArrayView2<'_, f32>,
) -> Picture {
    assert_eq!(degrees.dim(), strengths.dim());
    // Stripes that fill an image are equally strong everywhere, so black is zero and not the weakest.
    let [_, white] = viewing_window(strengths.iter().copied());
    let brightness = strengths.mapv(|strength| grey_of(strength, [0.0, white]));
    let colours =
        ndarray::Array3::from_shape_fn((degrees.nrows(), degrees.ncols(), 3), |(y, x, channel)| {
            let away = (degrees[(y, x)] / 30.0 - 2.0 * channel as f32 + 3.0).rem_euclid(6.0) - 3.0;
            (f32::from(brightness[(y, x)]) * (2.0 - away.abs()).clamp(0.0, 1.0)).round() as u8
        });
    Picture::from_bytes(colours.insert_axis(Axis(0)))
}
