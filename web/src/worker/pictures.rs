//! The calls that read and write pictures, and those whose result keeps a picture's colours and depth.

use std::borrow::Cow;

use cubelens::io::{Photo, Picture, edits};
use cubelens::{Device, blur};
use cubelens_io::sheets;
use ndarray::{Array3, Axis, Ix2, IxDyn, s};
use web_sys::File;
use web_sys::js_sys::Uint8Array;

use super::filters::bank_of;
use super::fourier::{blur_options, upload};
use super::values::{Outcome, Value, grid, set, warnings};

/// The picture that was decoded last, with the number that the package has given its file.
#[derive(Default)]
pub struct Decoded(Option<(usize, Picture)>);

fn grey(name: &str, picture: &Picture) -> Outcome {
    let photo = Photo::new(name, picture)?;
    let white = photo.white();
    let grey = grid(&photo.into_grey());
    Ok(white.into_iter().fold(grey, |grey, white| set(grey, "white", white.into())))
}

fn pixels(picture: &Picture) -> wasm_bindgen::JsValue {
    set(grid(&picture.values().index_axis(Axis(0), 0)), "hasAlpha", picture.has_alpha().into())
}

fn encoded(picture: &Picture, name: &str) -> Outcome {
    Ok(Uint8Array::from(&picture.encode(name)?[..]).into())
}

pub fn read_grey(file: Value, options: Value) -> Outcome {
    options.keywords(&["asStored"])?.finish()?;
    let is_stored = options.optional("asStored", Value::parse::<bool>)? == Some(true);
    let file: File = file.cast("a File")?;
    grey(&file.name(), &cubelens_io::picture_of_file(&file, !is_stored)?)
}

/// Encodes one plane, several as pages, or an image's channels.
pub fn encode_tiff(planes: Value) -> Outcome {
    if planes.optional("hasAlpha", Value::parse::<bool>)?.is_some() {
        let pixels = planes.grid::<ndarray::Ix3>()?.insert_axis(Axis(0));
        return encoded(&Picture::from_values(pixels), "picture.tif");
    }
    let pages = match planes.grid::<IxDyn>()? {
        plane if plane.ndim() == 2 => plane.insert_axis(Axis(0)),
        pages => pages,
    };
    let pages: Array3<f32> =
        pages.into_dimensionality().map_err(|_| "a TIFF has two or three axes")?;
    encoded(&Picture::from_values(pages.insert_axis(Axis(3))), "picture.tif")
}

pub async fn encode_png(device: &Device, plane: Value, window: Value) -> Outcome {
    let bytes = crate::session::png(&upload(device, &plane)?, window.parse()?).await?;
    Ok(Uint8Array::from(&bytes[..]).into())
}

impl Decoded {
    fn get(&mut self, source: &Value) -> Outcome<(String, &Picture)> {
        let file: File = source.get("file").cast("a File")?;
        let key = source.get("key").count()?;
        let picture = match self.0.take().filter(|(known, _)| *known == key) {
            Some((_, picture)) => picture,
            None => cubelens_io::picture_of_file(&file, true)?,
        };
        Ok((file.name(), &self.0.insert((key, picture)).1))
    }

    pub fn open(&mut self, source: Value) -> Outcome {
        let (name, picture) = self.get(&source)?;
        let grey = grey(&name, picture)?;
        let image = set(pixels(picture), "grey", grey);
        Ok(match picture.flattened() {
            Cow::Owned(flattened) => set(image, "flattened", pixels(&flattened)),
            Cow::Borrowed(_) => image,
        })
    }

    /// Gives the result's pixels, or the bytes of its file if that is named.
    pub async fn edit(
        &mut self,
        device: &Device,
        source: Value,
        edit: Value,
        output: Value,
    ) -> Outcome {
        let (name, picture) = self.get(&source)?;
        let mut effect = Some(edits::ELSEWHERE);
        let operation = ["blur", "convolve", "shift", "orientation"].map(|name| (name, name));
        let result = match edit.get("operation").choice(&operation)? {
            "blur" => {
                let options: blur::Options = blur_options(&edit, &["operation"])?;
                effect = (!options.ignore_nan).then_some(edits::IN_BLUR);
                edits::blurred(device, picture.clone(), 1, &options).await?
            }
            "convolve" => {
                let taps = edit.get("kernel").grid::<Ix2>()?.insert_axis(Axis(0));
                edits::convolved(device, picture, taps, &edit.options(&["operation", "kernel"])?)
                    .await?
            }
            "shift" => edits::moved(device, picture, edit.get("shift").parse()?).await?,
            _ => {
                let (bank, settings) = bank_of(&edit, &["operation"])?;
                let responses = bank
                    .apply_async(device, picture.grey().index_axis(Axis(0), 0), settings)
                    .await?;
                let map = bank.orientation_map_async(device, responses.view()).await?;
                sheets::orientation_colours(map.slice(s![0, .., ..]), map.slice(s![1, .., ..]))
            }
        };
        if let Some(output) = output.parse::<Option<String>>()? {
            return encoded(&result, &output);
        }
        let of_holes = effect.and_then(|effect| {
            edits::holes_warning(name.as_ref(), edits::count_holes(picture, ..), effect)
        });
        Ok(set(pixels(&result), "warnings", warnings(of_holes.as_slice())))
    }
}
