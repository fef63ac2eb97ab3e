//! `cubelens sift`

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use cubelens::sift::{Features, Options, Plan};
use cubelens_io::{SampleType, Samples, write_features};
use ndarray::{Array2, s};
use serde_json::json;

use crate::context::{Context, Report};
use crate::pictures;

/// How features are found, for every command that finds them.
#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Extraction {
    /// Keep only the strongest
    #[arg(long, value_name = "N")]
    max_features: Option<usize>,
    /// The value of white [default: 255 for 8 bits, else the maximum rounded up to a power of two]
    #[arg(long, value_name = "MAX")]
    range: Option<f64>,
    /// Search at most so many octaves [default: all]
    #[arg(long, value_name = "N")]
    octaves: Option<usize>,
    /// The scales in each octave
    #[arg(long, value_name = "N", default_value_t = 3)]
    layers: usize,
    /// The least response, times the layers
    #[arg(long, value_name = "T", default_value_t = 0.04)]
    contrast: f64,
    /// Drop features whose curvatures differ by this factor
    #[arg(long, value_name = "R", default_value_t = 10.0)]
    edge_ratio: f64,
    /// Start from the picture as it is, not doubled
    #[arg(long)]
    no_double: bool,
    /// Give every feature an angle of zero
    #[arg(long)]
    upright: bool,
    /// Lowe's descriptors instead of RootSIFT
    #[arg(long)]
    plain: bool,
}

impl Extraction {
    pub fn features(
        &self,
        path: &Path,
        mask: Option<&Path>,
        context: &Context,
    ) -> Result<Features> {
        let picture = pictures::open(path, context)?;
        let [height, width, channels] = pictures::single_page(&picture, path)?;
        let mut options = Options::default()
            .max_features(self.max_features.unwrap_or(usize::MAX))
            .octaves(self.octaves.unwrap_or(usize::MAX))
            .layers(self.layers)
            .contrast(self.contrast)
            .edge_ratio(self.edge_ratio)
            .double(!self.no_double)
            .upright(self.upright)
            .root_sift(!self.plain);
        // The grey of a colour picture is a float, which no longer tells that it had 8 bits.
        if let Some(white) =
            self.range.or((picture.samples().sample_type() == SampleType::U8).then_some(255.0))
        {
            options = options.range(white);
        }
        if let Some(mask) = mask {
            options = options.mask(pictures::grey_page(mask)?.mapv(|it| it != 0.0));
        }
        let mut plan = Plan::new(context.device()?, (height, width), options)?;
        Ok(match picture.samples() {
            Samples::U8(raw) if channels < 3 => plan.run(raw.slice(s![0, .., .., 0])),
            Samples::U16(raw) if channels < 3 => plan.run(raw.slice(s![0, .., .., 0])),
            _ => plan.run(picture.grey().slice(s![0, .., ..])),
        }?)
    }
}

#[derive(Args)]
#[command(after_help = "Example: cubelens sift photo.jpg --max-features 2000 -o features.npz")]
pub struct Arguments {
    /// A picture; colours become grey
    input: PathBuf,
    /// .npz
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A picture of the same size; features are kept where it is not zero
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    #[command(flatten)]
    extraction: Extraction,
}

pub fn run(
    Arguments { input, output, mask, extraction }: Arguments,
    context: &Context,
) -> Result<Report> {
    let features = extraction.features(&input, mask.as_deref(), context)?;
    let rows: Vec<_> =
        features.keypoints.iter().map(|it| [it.x, it.y, it.sigma, it.angle, it.response]).collect();
    let count = rows.len();
    write_features(&output, Array2::from(rows).view(), features.descriptors.view())?;
    let output = output.to_string_lossy();
    Ok(Report::summary(
        format!("wrote {count} features to {output}"),
        json!({ "output": output, "features": count }),
    ))
}
