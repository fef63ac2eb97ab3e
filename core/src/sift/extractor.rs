//! Finds the features of one photo after another, of any sizes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

use cubelens_io::{Picture, Samples};
use ndarray::s;

use super::{Features, Options, Plan};
use crate::io::Photo;
use crate::{Error, Job, Result, Warning, WarningKind};

/// More would only hold more photos in memory while they wait for the disk.
const DECODERS: usize = 12;

/// Finds the features of [`Photo`]s, and keeps its plan for as long as they are alike. Unless the
/// options give a range, white is each photo's [own](Photo::white).
pub struct Extractor<'a> {
    job: &'a Job,
    options: Options,
    plan: Option<Plan>,
}

impl<'a> Extractor<'a> {
    /// Plans nothing yet.
    pub fn new(job: &'a Job, options: Options) -> Self {
        Self { job, options, plan: None }
    }

    /// The features of a photo.
    pub fn features(&mut self, photo: &Photo) -> Result<Features> {
        // The old plan gives its memory back first.
        let plan = match self.plan.take().filter(|plan| plan.shape == photo.shape()) {
            Some(plan) => plan,
            None => Plan::new(self.job.device()?, photo.shape(), self.options.clone())?,
        };
        let plan = self.plan.insert(plan);
        plan.options.range = self.options.range.or(photo.white());
        match &photo.samples {
            Samples::U8(page) => plan.run(page.slice(s![.., ..])),
            Samples::U16(page) => plan.run(page.slice(s![.., ..])),
            Samples::F32(page) => plan.run(page.slice(s![.., ..])),
            _ => unreachable!("a photo of any other type is held as floats"),
        }
    }

    /// Hands `take` each photo's features in order, while other threads decode the next ones. It
    /// gives the photos that could not be read, each with a warning. It is an error if none could.
    pub(crate) fn for_each(
        mut self,
        paths: &[PathBuf],
        applies_orientation: bool,
        mut take: impl FnMut(&Path, Photo, Features) -> Result<()>,
    ) -> Result<Vec<String>> {
        let job = self.job;
        let open = |path: &PathBuf| match applies_orientation {
            true => Photo::open(path),
            false => Photo::new(path, &Picture::open_unturned(path)?),
        };
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(DECODERS);
        std::thread::scope(|scope| {
            let spawn = |first: usize| {
                let (sender, receiver) = sync_channel(0);
                let mut share = paths.iter().skip(first).step_by(threads);
                scope.spawn(move || share.all(|path| sender.send(open(path)).is_ok()));
                receiver
            };
            let decoders: Vec<_> = (0..threads).map(spawn).collect();
            job.device()?;
            let mut skipped = Vec::new();
            for (done, (path, decoder)) in paths.iter().zip(decoders.iter().cycle()).enumerate() {
                job.progress("photos", done, paths.len())?;
                // A decoder ends early only by a panic, which the scope then passes on.
                match decoder.recv().map_err(|_| Error::Stopped)? {
                    Ok(photo) => {
                        let features = self.features(&photo).map_err(|error| error.about(path))?;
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
                return Err(Error::Input(format!(
                    "none of the {} photos could be read",
                    paths.len()
                )));
            }
            Ok(skipped)
        })
    }
}

impl fmt::Debug for Extractor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extractor").finish_non_exhaustive()
    }
}

/// The pictures in and below a folder, of which there must be some.
pub(crate) fn photos_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let photos = cubelens_io::pictures_in(folder)?;
    if photos.is_empty() {
        return Err(Error::Input("it holds no PNG, JPEG, TIFF, PNM, BMP or WebP picture".into())
            .about(folder));
    }
    Ok(photos)
}
