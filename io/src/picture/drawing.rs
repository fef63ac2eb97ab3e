//! Draws keypoints and matches over grey pictures.

use ndarray::{Array4, ArrayView2, s};
use tiny_skia::{Paint, PathBuilder, PixmapMut, Stroke, Transform};

use super::Picture;
use crate::scale_for_viewing;

/// Neighbouring lines take these in turn, so that the eye can follow one.
const COLOURS: [[u8; 3]; 4] = [[255, 200, 40], [60, 220, 255], [130, 255, 90], [255, 110, 200]];
/// Lines are one pixel wide on a picture of up to this side, and wider on a larger one.
const THIN_SIDE: f32 = 1500.0;

/// `(1, height, width, 4)`, opaque.
struct Canvas(Array4<u8>);

impl Canvas {
    /// The pages side by side.
    fn new(pages: &[ArrayView2<f32>]) -> Self {
        let height = pages.iter().map(|page| page.nrows()).max().unwrap_or(0);
        let mut pixels = Array4::zeros((1, height, pages.iter().map(|page| page.ncols()).sum(), 4));
        pixels.slice_mut(s![.., .., .., 3]).fill(u8::MAX);
        let mut left = 0;
        for page in pages {
            let grey = scale_for_viewing(*page).insert_axis(ndarray::Axis(2));
            pixels.slice_mut(s![0, ..page.nrows(), left..left + page.ncols(), ..3]).assign(&grey);
            left += page.ncols();
        }
        Self(pixels)
    }

    /// Strokes what `trace` makes of each item, where (0, 0) is the first pixel's centre.
    fn draw<T>(
        mut self,
        items: impl Iterator<Item = T>,
        trace: impl Fn(&mut PathBuilder, T),
    ) -> Picture {
        let (_, height, width, _) = self.0.dim();
        let bytes = self.0.as_slice_mut().expect("a new array is contiguous");
        if let Some(mut pixmap) = PixmapMut::from_bytes(bytes, width as u32, height as u32) {
            let stroke = Stroke {
                width: (height.min(width) as f32 / THIN_SIDE).max(1.0),
                ..Stroke::default()
            };
            for (item, [red, green, blue]) in items.zip(COLOURS.into_iter().cycle()) {
                let mut path = PathBuilder::new();
                let mut paint = Paint::default();
                trace(&mut path, item);
                paint.set_color_rgba8(red, green, blue, 200);
                if let Some(path) = path.finish() {
                    pixmap.stroke_path(
                        &path,
                        &paint,
                        &stroke,
                        Transform::from_translate(0.5, 0.5),
                        None,
                    );
                }
            }
        }
        Picture::from_bytes(self.0.slice_move(s![.., .., .., ..3]))
    }
}

/// A grey page with a circle for each `[x, y, sigma, angle]`, of two sigmas, and its direction.
pub fn keypoints(page: ArrayView2<'_, f32>, keypoints: &[[f32; 4]]) -> Picture {
    Canvas::new(&[page]).draw(keypoints.iter(), |path, &[x, y, sigma, angle]| {
        path.push_circle(x, y, 2.0 * sigma);
        path.move_to(x, y);
        path.line_to(x + 2.0 * sigma * angle.cos(), y + 2.0 * sigma * angle.sin());
    })
}

/// Two grey pages side by side, with a line for each pair of an `[x, y]` in either.
pub fn matches(pages: [ArrayView2<'_, f32>; 2], pairs: &[[[f64; 2]; 2]]) -> Picture {
    let left = pages[0].ncols() as f32;
    Canvas::new(&pages).draw(pairs.iter(), |path, pair| {
        let [from, to] = pair.map(|point| point.map(|coordinate| coordinate as f32));
        path.move_to(from[0], from[1]);
        path.line_to(left + to[0], to[1]);
    })
}
