//! The calls on a scan or a stored volume, which are the same for both engines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cubelens::fft::log_power_spectrum;
use cubelens::io::{Field, Picture, Scan};
#[cfg(not(target_family = "wasm"))]
use cubelens::tomography::VolumePreview;
use cubelens::tomography::volume::{Rendering, Window};
use cubelens::tomography::{
    Angles, AutoCorrection, Center, Examined, PipelineOptions, Preview, SourceOptions, diagnose,
};
use cubelens::{DeviceArray, Error, Job, Keywords, Result};
use cubelens_io::VolumeInfo;
use ndarray::{ArcArray2, Array2, Array3, Axis, Ix3};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::spelling;

/// An argument of a call, which is an object.
pub type Fields = Map<String, Value>;

/// What a call gives.
pub enum Answer {
    Fields(Value),
    /// A plane, with more fields beside its `data` and its `shape`.
    Grid(ArcArray2<f32>, Value),
    Bytes(Vec<u8>),
}

/// Which slice of which step a call is for.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    row: Option<usize>,
    step: usize,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Cut {
    axis: usize,
    place: usize,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Frame {
    frame: usize,
}

/// With a window the file is a PNG, and else a TIFF.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Encoding {
    window: Option<[f64; 2]>,
}

/// All that a slice, a cut or a volume depends on.
type Settings = (Place, PipelineOptions);

pub enum Subject {
    Scan(Box<Preview>),
    #[cfg(not(target_family = "wasm"))]
    Volume(VolumePreview),
}

/// A subject, with what has last been made of it.
pub struct Session {
    subject: Subject,
    slice: Option<(Settings, ArcArray2<f32>)>,
    /// With the depth of its voxels over their width.
    overview: Option<(Settings, DeviceArray<f32, Ix3>, f64)>,
}

fn describe_field(field: &Option<Field>) -> Option<String> {
    Some(match field.as_ref()? {
        Field::Frames(stack) => {
            let (frames, files) = (stack.shape()[0], BTreeSet::from_iter(stack.files()));
            let ends = BTreeSet::from_iter(files.first().into_iter().chain(files.last()));
            let names = Vec::from_iter(ends.iter().map(|path| path.display().to_string()));
            format!(
                "{frames} frame{} in {}",
                if frames == 1 { "" } else { "s" },
                names.join(" to ")
            )
        }
        Field::Constant(counts) => format!("{counts} counts"),
        _ => "given".into(),
    })
}

/// The fields of the package's `Scan`, for one that was opened from `input` with these options.
pub fn describe(
    scan: &Scan,
    input: Option<&Path>,
    source: &SourceOptions,
    unused: &[PathBuf],
) -> Value {
    let SourceOptions { flat, dark, angles, .. } = source;
    let angles = if let Some(Angles::File(path)) = angles { Some(path) } else { None };
    let input = input.map(Path::to_string_lossy);
    json!({
        "shape": scan.projections.shape(),
        // A scan that cannot be read to its end may still have rows to show.
        "diagnosis": spelling::warnings(&diagnose(scan).unwrap_or_default()),
        "source": { "input": input, "flat": flat, "dark": dark, "angles": angles, "unused": unused },
        "parts": {
            "origin": scan.origin,
            "flat": describe_field(&scan.flat),
            "dark": describe_field(&scan.dark),
            "degrees": scan.degrees.as_ref().map(|degrees| [degrees.first(), degrees.last()]),
        },
    })
}

pub fn describe_volume(info: &VolumeInfo) -> Value {
    json!({ "shape": info.shape, "steps": info.steps, "voxelSize": info.voxel_size })
}

/// The fields that tell of the samples that were replaced for the latest slices.
pub fn bad_pixels(preview: &Preview) -> Value {
    let (count, warning) = preview.bad_pixels();
    json!({ "badPixels": count, "warnings": spelling::warnings(warning) })
}

fn settings(options: Fields) -> Result<Settings> {
    let mut keywords = Keywords::from_iter(options);
    Ok((keywords.take()?, keywords.read()?))
}

impl Session {
    pub fn new(subject: Subject) -> Self {
        Self { subject, slice: None, overview: None }
    }

    fn preview(&mut self, step: usize) -> Result<&mut Preview> {
        match &mut self.subject {
            Subject::Scan(preview) => {
                preview.step = step;
                Ok(preview)
            }
            #[cfg(not(target_family = "wasm"))]
            Subject::Volume(_) => Err(Error::Input("it is a volume, and no scan".into())),
        }
    }

    /// The scan's preview at the step that some options name, and the rest of those.
    pub fn scan(&mut self, options: Fields) -> Result<(&mut Preview, PipelineOptions)> {
        let (place, options) = settings(options)?;
        Ok((self.preview(place.step)?, options))
    }

    /// The scan's preview, and the row of a place, which by default is the middle one.
    fn at(&mut self, place: &Place) -> Result<(&mut Preview, usize)> {
        let preview = self.preview(place.step)?;
        let row = place.row.unwrap_or(preview.scan().projections.shape()[1] / 2);
        Ok((preview, row))
    }

    /// A call whose options come first. Only the calls `cut`, `render` and `encodeSlice` have a second argument.
    pub async fn call(
        &mut self,
        job: &Job,
        name: &str,
        [options, own]: [Fields; 2],
    ) -> Result<Answer> {
        let (own, no_fields) = (Keywords::from_iter(own), json!({}));
        Ok(match name {
            "findCenter" => {
                let (found, _) = self.preview(0)?.center(&Keywords::from_iter(options).read()?)?;
                let (Center { column, is_sure, tilt, .. }, warning) = (found, found.warning());
                Answer::Fields(
                    json!({ "center": column, "sure": is_sure, "tilt": tilt, "warnings": spelling::warnings(&warning) }),
                )
            }
            "examine" => Answer::Fields(self.examine(job, options).await?),
            "projection" => Answer::Grid(
                self.projection(Keywords::from_iter(options).read()?)?.into(),
                no_fields,
            ),
            "sinogram" => {
                let (place, options) = settings(options)?;
                let (preview, row) = self.at(&place)?;
                Answer::Grid(preview.sinogram_async(job, row, &options).await?.into(), no_fields)
            }
            "slice" => {
                self.slice = None;
                let slice = self.slice(job, &settings(options)?).await?.clone();
                Answer::Grid(slice, bad_pixels(self.preview(0)?))
            }
            "sliceSpectrum" => {
                let slice = job
                    .device_async()
                    .await?
                    .upload(self.slice(job, &settings(options)?).await?.view())?;
                Answer::Grid(log_power_spectrum(&slice)?.download_async().await?.into(), no_fields)
            }
            "encodeSlice" => {
                Answer::Bytes(self.encode(job, settings(options)?, own.read()?).await?)
            }
            "cut" => self.cut(job, settings(options)?, own.read()?).await?,
            "render" => Answer::Grid(
                self.render(job, settings(options)?, own.read()?).await?.into(),
                no_fields,
            ),
            "config" => {
                let (preview, options) = self.scan(options)?;
                let plan = preview.plan_async(job, &options).await?;
                Answer::Fields(plan.config(preview.scan())?.into())
            }
            _ => return Err(Error::Input(format!("there is no call {name}"))),
        })
    }

    async fn examine(&mut self, job: &Job, options: Fields) -> Result<Value> {
        let (preview, options) = self.scan(options)?;
        let Examined { report, warnings, volume, rows, .. } =
            preview.examine_async(job, &options).await?;
        let height = preview.scan().projections.shape()[1];
        let correction = |made: &AutoCorrection| json!({ "kind": made.kind, "message": made.message, "denial": spelling::options([made.kind.denial(height)]) });
        Ok(json!({
            "center": report.center,
            "sure": report.sure != Some(false),
            "tilt": report.tilt,
            "corrections": Vec::from_iter(report.corrections.iter().map(correction)),
            "warnings": spelling::warnings(&warnings),
            "rows": rows,
            "volume": describe_volume(&volume),
        }))
    }

    fn projection(&mut self, Frame { frame }: Frame) -> Result<Array2<f32>> {
        let frames = &self.preview(0)?.scan().projections;
        let [count, height, _] = frames.shape();
        if frame >= count {
            return Err(Error::Input(format!("`frame` {frame} is not from 0 to {}", count - 1)));
        }
        Ok(frames.samples(frame..frame + 1, 0..height)?.into_f32().slice_move(ndarray::s![
            0,
            ..,
            ..
        ]))
    }

    /// It is made only if it is not the latest.
    async fn slice(&mut self, job: &Job, settings: &Settings) -> Result<&ArcArray2<f32>> {
        let slice = match self.slice.take().filter(|(known, _)| known == settings) {
            Some((_, slice)) => slice,
            None => {
                let (preview, row) = self.at(&settings.0)?;
                preview.slice_async(job, row, &settings.1).await?.into()
            }
        };
        Ok(&self.slice.insert((settings.clone(), slice)).1)
    }

    async fn encode(
        &mut self,
        job: &Job,
        settings: Settings,
        Encoding { window }: Encoding,
    ) -> Result<Vec<u8>> {
        let slice = self.slice(job, &settings).await?.as_standard_layout().into_owned();
        if let Some([low, high]) = window {
            return png(&job.device_async().await?.upload(slice.view())?, [low, high]).await;
        }
        let (preview, row) = self.at(&settings.0)?;
        let options = PipelineOptions { rows: Some(row..row + 1), ..settings.1 };
        let mut bytes = preview.plan_async(job, &options).await?.tiff_header(preview.scan())?;
        bytes.extend(slice.iter().flat_map(|value| value.to_le_bytes()));
        Ok(bytes)
    }

    async fn cut(
        &mut self,
        job: &Job,
        (at, options): Settings,
        Cut { axis, place }: Cut,
    ) -> Result<Answer> {
        #[cfg(not(target_family = "wasm"))]
        if let Subject::Volume(stored) = &mut self.subject {
            stored.step = at.step;
            return Ok(Answer::Grid(
                stored.cut(job, axis, place)?.into(),
                json!({ "badPixels": 0, "warnings": [] }),
            ));
        }
        let preview = self.preview(at.step)?;
        Ok(Answer::Grid(
            preview.cut_async(job, axis, place, &options).await?.into(),
            bad_pixels(preview),
        ))
    }

    async fn overview(
        &mut self,
        job: &Job,
        (at, options): &Settings,
    ) -> Result<(Array3<f32>, VolumeInfo)> {
        #[cfg(not(target_family = "wasm"))]
        if let Subject::Volume(stored) = &mut self.subject {
            stored.step = at.step;
            return Ok((stored.overview(job)?, stored.volume().info().clone()));
        }
        let preview = self.preview(at.step)?;
        let volume = preview.examine_async(job, options).await?.volume;
        Ok((preview.overview_async(job, options).await?, volume))
    }

    async fn render(
        &mut self,
        job: &Job,
        settings: Settings,
        rendering: Rendering,
    ) -> Result<Array2<f32>> {
        let kept = match self.overview.take().filter(|(known, ..)| *known == settings) {
            Some(kept) => kept,
            None => {
                let (small, whole) = self.overview(job, &settings).await?;
                let size = |axis: usize| {
                    whole.voxel_size.map_or(1.0, |size| size[axis]) * whole.shape[axis] as f64
                        / small.shape()[axis] as f64
                };
                (settings, job.device_async().await?.upload(small.view())?, size(0) / size(2))
            }
        };
        let (_, volume, aspect) = self.overview.insert(kept);
        Rendering { aspect: *aspect, ..rendering }.run(volume)?.download_async().await
    }
}

/// A file of 8 bits, whose black and white are the window's ends.
pub async fn png(plane: &DeviceArray<f32, ndarray::Ix2>, [low, high]: [f64; 2]) -> Result<Vec<u8>> {
    let levels = Window::new(low, high)?.to_u8(plane)?.download_async().await?;
    Ok(Picture::from_bytes(levels.insert_axis(Axis(0)).insert_axis(Axis(3)))
        .encode("picture.png")?)
}
