//! Finds the features of photos, for every command that needs them.

use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use cubelens::sift::{Features, Options, Plan};
use cubelens_io::{Picture, SampleType, Samples};
use ndarray::{Array2, Axis, s};

use crate::pictures;
use cubelens::{Job, Warning, WarningKind};

/// More would only hold more photos in memory while they wait for the disk.
const DECODERS: usize = 12;

#[derive(Args)]
#[command(allow_negative_numbers = true, next_help_heading = "Features")]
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
    no_root_sift: bool,
}

/// One grey page, ready to upload.
pub struct Photo {
    /// Raw where the file is grey.
    samples: Samples,
    /// The grey of a colour picture is a float, which no longer tells this.
    has_8_bits: bool,
}

impl Photo {
    /// `turns` applies the EXIF orientation.
    pub fn open(path: &Path, turns: bool) -> Result<Self> {
        let picture = if turns { Picture::open(path) } else { Picture::open_unturned(path) }?;
        let is_grey = pictures::single_page(&picture, path)?[2] < 3;
        let samples = match picture.samples() {
            Samples::U8(raw) if is_grey => {
                Samples::U8(raw.slice(s![0, .., .., 0]).into_owned().into_dyn())
            }
            Samples::U16(raw) if is_grey => {
                Samples::U16(raw.slice(s![0, .., .., 0]).into_owned().into_dyn())
            }
            _ => Samples::F32(picture.grey().index_axis_move(Axis(0), 0).into_dyn()),
        };
        Ok(Self { samples, has_8_bits: picture.samples().sample_type() == SampleType::U8 })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.samples.shape()[0], self.samples.shape()[1])
    }

    pub fn into_grey(self) -> Array2<f32> {
        self.samples.into_f32().slice_move(s![.., ..])
    }
}

/// A photo's shape, and whether it has 8 bits.
type Kind = ((usize, usize), bool);

/// Keeps its plan for as long as the photos are alike.
pub struct Extractor<'a> {
    job: &'a Job,
    options: Options,
    has_range: bool,
    planned: Option<(Kind, Plan)>,
}

impl Extraction {
    pub fn extractor<'a>(&self, mask: Option<&Path>, job: &'a Job) -> Result<Extractor<'a>> {
        let mut options = Options::default()
            .max_features(self.max_features.unwrap_or(usize::MAX))
            .octaves(self.octaves.unwrap_or(usize::MAX))
            .layers(self.layers)
            .contrast(self.contrast)
            .edge_ratio(self.edge_ratio)
            .double(!self.no_double)
            .upright(self.upright)
            .root_sift(!self.no_root_sift);
        if let Some(white) = self.range {
            options = options.range(white);
        }
        if let Some(mask) = mask {
            options = options.mask(pictures::grey_page(mask)?.mapv(|it| it != 0.0));
        }
        Ok(Extractor { job, options, has_range: self.range.is_some(), planned: None })
    }
}

impl Extractor<'_> {
    pub fn features(&mut self, photo: &Photo) -> Result<Features> {
        let kind = (photo.shape(), photo.has_8_bits);
        // The old plan gives its memory back first.
        let plan = match self.planned.take().filter(|(planned, _)| *planned == kind) {
            Some((_, plan)) => plan,
            None => {
                let options = self.options.clone();
                let options = if photo.has_8_bits && !self.has_range {
                    options.range(255.0)
                } else {
                    options
                };
                Plan::new(self.job.device()?, photo.shape(), options)?
            }
        };
        let (_, plan) = self.planned.insert((kind, plan));
        Ok(match &photo.samples {
            Samples::U8(page) => plan.run(page.slice(s![.., ..])),
            Samples::U16(page) => plan.run(page.slice(s![.., ..])),
            Samples::F32(page) => plan.run(page.slice(s![.., ..])),
            _ => unreachable!("a photo of any other type is opened as floats"),
        }?)
    }

    /// Hands `take` each photo's features in order, while other threads decode the next ones. Gives
    /// the photos that could not be read, which are reported. It is an error if none could.
    pub fn each(
        mut self,
        paths: &[PathBuf],
        turns: bool,
        mut take: impl FnMut(&Path, Photo, Features) -> Result<()>,
    ) -> Result<Vec<String>> {
        let job = self.job;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(DECODERS);
        std::thread::scope(|scope| {
            let spawn = |first: usize| {
                let (sender, receiver) = sync_channel(0);
                let mut share = paths.iter().skip(first).step_by(threads);
                scope
                    .spawn(move || share.all(|path| sender.send(Photo::open(path, turns)).is_ok()));
                receiver
            };
            let decoders: Vec<_> = (0..threads).map(spawn).collect();
            job.device()?;
            let mut skipped = Vec::new();
            for (done, (path, decoder)) in paths.iter().zip(decoders.iter().cycle()).enumerate() {
                job.progress("photos", done, paths.len())?;
                match decoder.recv()? {
                    Ok(photo) => {
                        let features =
                            self.features(&photo).with_context(|| path.display().to_string())?;
                        take(path, photo, features)?;
                    }
                    Err(error) if paths.len() == 1 => return Err(error),
                    Err(error) => {
                        job.warn(Warning::new(
                            WarningKind::Skipped,
                            format_args!("skipped {error}"),
                        ))?;
                        skipped.push(path.to_string_lossy().into_owned());
                    }
                }
            }
            if skipped.len() == paths.len() {
                bail!("none of the {} photos could be read", paths.len());
            }
            Ok(skipped)
        })
    }
}

/// The pictures in and below a folder, of which there must be some.
pub fn photos_in(folder: &Path) -> Result<Vec<PathBuf>> {
    match cubelens_io::pictures_in(folder)? {
        none if none.is_empty() => {
            bail!("{}: it holds no PNG, JPEG, TIFF or PNM picture", folder.display())
        }
        photos => Ok(photos),
    }
}
