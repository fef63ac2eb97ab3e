//! What shows of a picture with alpha. The colour of a transparent pixel goes into none of this.
//!
//! Opacity counts from 0 to that of a page's most opaque pixel, since floats have no fixed scale.

use std::borrow::Cow;

use ndarray::{Array4, ArrayView3, ArrayViewMut3, Axis, s};

use super::Picture;
use super::metadata::Alpha;

/// What is darker than this share of white would hardly show on black.
const DARK: f64 = 0.125;
/// Below this opacity, a colour that is divided by it is mostly the error of interpolation.
const LEAST_OPACITY: f32 = 1e-3;

/// The largest alpha of `(height, width, channels)`. A channel with negative values is no alpha.
fn opaque(page: ArrayView3<f32>) -> Option<f32> {
    let alpha = page.slice(s![.., .., -1]);
    let finite = || alpha.iter().copied().filter(|alpha| alpha.is_finite());
    finite().all(|alpha| alpha >= 0.0).then(|| finite().fold(0.0, f32::max))
}

/// Has `change` make each colour from its value and its pixel's opacity.
fn for_each_colour(mut page: ArrayViewMut3<f32>, opaque: f32, change: impl Fn(f32, f32) -> f32) {
    for mut pixel in page.lanes_mut(Axis(2)) {
        let colours = pixel.len() - 1;
        let opacity = if pixel[colours] > 0.0 && pixel[colours].is_finite() {
            pixel[colours] / opaque
        } else {
            0.0
        };
        pixel.iter_mut().take(colours).for_each(|colour| *colour = change(*colour, opacity));
    }
}

/// The ground for premultiplied colours: black, or white if they are dark.
fn ground(page: ArrayView3<f32>, opaque: f32) -> f32 {
    let (mut sum, mut weight, mut brightest) = (0.0, 0.0, 0.0f32);
    for pixel in page.lanes(Axis(2)) {
        let colours = pixel.len() - 1;
        let opacity = pixel[colours] / opaque;
        for &colour in pixel.iter().take(colours).filter(|it| (**it + opacity).is_finite()) {
            (sum, weight) = (sum + f64::from(colour), weight + f64::from(opacity));
            brightest = brightest.max(colour);
        }
    }
    // Only 8 bits tell what white is: a camera fills a part of 16, and floats have any unit.
    let white = match opaque {
        _ if opaque > 1.0 && opaque <= 255.0 => 255.0,
        _ if brightest > 0.0 => brightest,
        _ => opaque,
    };
    if sum.abs() < DARK * f64::from(white) * weight { white } else { 0.0 }
}

impl Picture {
    /// Each page's alpha at its most opaque, if it has an alpha that varies.
    fn opaque_levels(&self, values: &Array4<f32>) -> Vec<Option<f32>> {
        let has_alpha = self.channels().alpha != Alpha::None;
        let level = |page: ArrayView3<f32>| {
            let varies = |&most: &f32| page.slice(s![.., .., -1]).iter().any(|&it| it != most);
            opaque(page).filter(|most| *most == 0.0 || varies(most))
        };
        values.outer_iter().map(|page| if has_alpha { level(page) } else { None }).collect()
    }

    fn premultiply(&self, page: ArrayViewMut3<f32>, opaque: f32) {
        let is_straight = self.has_alpha();
        for_each_colour(page, opaque, |colour, opacity| match opacity {
            0.0 => 0.0,
            _ if is_straight => colour * opacity,
            _ => colour,
        });
    }

    /// Its values with the colours multiplied by their opacity, as averages and interpolation need them.
    #[doc(hidden)]
    pub fn premultiplied(&self) -> Array4<f32> {
        let mut values = self.values();
        let levels = self.opaque_levels(&values);
        for (page, level) in values.outer_iter_mut().zip(levels) {
            let Some(level) = level else { continue };
            self.premultiply(page, level);
        }
        values
    }

    /// As [`with_values`](Self::with_values), for values that were made from
    /// [`premultiplied`](Self::premultiplied) ones.
    #[doc(hidden)]
    pub fn with_premultiplied(&self, mut values: Array4<f32>) -> Self {
        if self.has_alpha() {
            for (page, level) in values.outer_iter_mut().zip(self.opaque_levels(&self.values())) {
                let Some(level) = level else { continue };
                for_each_colour(page, level, |colour, opacity| {
                    if opacity > LEAST_OPACITY { colour / opacity } else { 0.0 }
                });
            }
        }
        self.with_values(values)
    }

    /// Its colours as they look on a plain ground, with its alpha beside them. The ground of a page is black,
    /// or white if what shows is dark.
    pub fn flattened(&self) -> Cow<'_, Self> {
        if self.channels().alpha == Alpha::None {
            return Cow::Borrowed(self);
        }
        let mut values = self.values();
        let levels = self.opaque_levels(&values);
        for (mut page, level) in values.outer_iter_mut().zip(levels) {
            let Some(level) = level else { continue };
            self.premultiply(page.view_mut(), level);
            let ground = ground(page.view(), level);
            for_each_colour(page, level, |colour, opacity| colour + ground * (1.0 - opacity));
        }
        Cow::Owned(self.with_values(values))
    }
}
