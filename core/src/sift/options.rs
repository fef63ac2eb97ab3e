//! What an extraction can be asked for.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_LAYERS: usize = 8;

/// The settings of a [`Plan`](super::Plan). The defaults are Lowe's, with RootSIFT descriptors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(allow_negative_numbers = true, next_help_heading = "Features", about = None, long_about = None))]
pub struct Options {
    /// Keep only this number of features, the strongest
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub max_features: Option<usize>,
    /// The value that stands for white; by default 255 for 8 bits, and otherwise found from the image's values
    #[cfg_attr(feature = "clap", arg(long, value_name = "MAX"))]
    pub range: Option<f64>,
    /// Search at most so many octaves; by default all
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub octaves: Option<usize>,
    /// The number of scales in each octave
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().layers))]
    pub layers: usize,
    /// Keep a feature only if its response times the number of layers is at least this
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", default_value_t = Self::default().contrast))]
    pub contrast: f64,
    /// Drop features whose curvatures differ by this factor
    #[cfg_attr(feature = "clap", arg(long, value_name = "R", default_value_t = Self::default().edge_ratio))]
    pub edge_ratio: f64,
    /// Start from the image at twice its size
    #[cfg_attr(feature = "clap", arg(long = "no-double", action = clap::ArgAction::SetFalse, help = "Start from the picture as it is, not doubled"))]
    pub double: bool,
    /// Give every feature an angle of zero
    #[cfg_attr(feature = "clap", arg(long))]
    pub upright: bool,
    /// Make RootSIFT descriptors instead of Lowe's
    #[cfg_attr(feature = "clap", arg(long = "no-root-sift", action = clap::ArgAction::SetFalse, help = "Lowe's descriptors instead of RootSIFT"))]
    pub root_sift: bool,
    /// Keeps only features whose nearest pixel is true here. It has the picture's shape, and is neither stored
    /// nor a flag.
    #[serde(skip)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub mask: Option<Array2<bool>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            octaves: None,
            layers: 3,
            contrast: 0.04,
            edge_ratio: 10.0,
            double: true,
            upright: false,
            root_sift: true,
            range: None,
            max_features: None,
            mask: None,
        }
    }
}

impl Options {
    pub(super) fn validate(&self, shape: (usize, usize)) -> Result<()> {
        let bounds = [
            ("octaves", self.octaves.unwrap_or(1) as f64, 1.0, f64::INFINITY),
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

    /// The value of white, if it does not depend on the picture.
    pub(super) fn white<T>(&self) -> Option<f64> {
        self.range.or((size_of::<T>() == 1).then_some(255.0))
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
