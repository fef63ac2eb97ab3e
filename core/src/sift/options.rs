//! What an extraction can be asked for.

use ndarray::{Array2, ArrayView2};

use crate::{Error, Result, Sample};

const MAX_LAYERS: usize = 8;

/// The settings of a [`Plan`](super::Plan). The defaults are Lowe's, with RootSIFT descriptors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub(super) octaves: usize,
    pub(super) layers: usize,
    contrast: f64,
    edge_ratio: f64,
    pub(super) doubles: bool,
    pub(super) upright: bool,
    pub(super) root: bool,
    range: Option<f64>,
    pub(super) max_features: usize,
    pub(super) mask: Option<Array2<bool>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            octaves: usize::MAX,
            layers: 3,
            contrast: 0.04,
            edge_ratio: 10.0,
            doubles: true,
            upright: false,
            root: true,
            range: None,
            max_features: usize::MAX,
            mask: None,
        }
    }
}

impl Options {
    /// Searches at most so many octaves. The default is all that the picture has room for.
    pub fn octaves(mut self, octaves: usize) -> Self {
        self.octaves = octaves;
        self
    }

    /// The scales searched in each octave, from 1 to 8. The default is 3.
    pub fn layers(mut self, layers: usize) -> Self {
        self.layers = layers;
        self
    }

    /// Keeps features whose response times the layers is at least this. The default is 0.04.
    pub fn contrast(mut self, threshold: f64) -> Self {
        self.contrast = threshold;
        self
    }

    /// Drops features whose curvatures differ by this factor or more. The default is 10.
    pub fn edge_ratio(mut self, ratio: f64) -> Self {
        self.edge_ratio = ratio;
        self
    }

    /// Whether the first octave is the picture doubled, as by default.
    pub fn double(mut self, doubles: bool) -> Self {
        self.doubles = doubles;
        self
    }

    /// Gives each place one feature, with an angle of zero.
    pub fn upright(mut self, upright: bool) -> Self {
        self.upright = upright;
        self
    }

    /// Whether descriptors are RootSIFT, as by default, or Lowe's. Both have a norm of 512.
    pub fn root_sift(mut self, root: bool) -> Self {
        self.root = root;
        self
    }

    /// The value of white. The default is 255 for `u8`, and otherwise the picture's largest
    /// magnitude rounded up to a power of two.
    pub fn range(mut self, white: f64) -> Self {
        self.range = Some(white);
        self
    }

    /// Keeps only so many features, the strongest.
    pub fn max_features(mut self, count: usize) -> Self {
        self.max_features = count;
        self
    }

    /// Keeps only features whose nearest pixel is true in `mask`, which has the picture's shape.
    pub fn mask(mut self, mask: Array2<bool>) -> Self {
        self.mask = Some(mask);
        self
    }

    pub(super) fn validate(&self, shape: (usize, usize)) -> Result<()> {
        let bounds = [
            ("octaves", self.octaves as f64, 1.0, f64::INFINITY),
            ("layers", self.layers as f64, 1.0, MAX_LAYERS as f64),
            ("contrast", self.contrast, 1e-4, 1.0),
            ("edge-ratio", self.edge_ratio, 1.0, 1e6),
            ("range", self.range.unwrap_or(1.0), 1e-30, 1e30),
        ];
        for (name, value, least, most) in bounds {
            if !(least..=most).contains(&value) {
                return Err(Error::option(
                    name,
                    format!("{value} is not from {least:?} to {most:?}"),
                ));
            }
        }
        match &self.mask {
            Some(mask) if mask.dim() != shape => {
                Err(Error::option("mask", format!("its shape is {:?}, not {shape:?}", mask.dim())))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn white<T: Sample>(&self, samples: ArrayView2<T>) -> f64 {
        self.range.unwrap_or_else(|| match size_of::<T>() {
            1 => 255.0,
            _ => {
                let largest = samples.fold(1e-30, |largest: f32, &it| match it.into().abs() {
                    size if size.is_finite() => largest.max(size),
                    _ => largest,
                });
                f64::from(largest).log2().ceil().exp2()
            }
        })
    }

    /// The least response of a feature.
    pub(super) fn least_response(&self) -> f32 {
        (self.contrast / self.layers as f64) as f32
    }

    /// What the square of the Hessian's trace over its determinant must stay under.
    pub(super) fn edge_limit(&self) -> f32 {
        ((self.edge_ratio + 1.0).powi(2) / self.edge_ratio) as f32
    }
}
