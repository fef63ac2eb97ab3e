//! The calls on a scan.

use cubelens::Job;
use cubelens::io::Scan;
use cubelens::tomography::{Geometry, Phantom, Preview, SourceOptions};
use ndarray::ArrayView2;
use wasm_bindgen::JsValue;
use web_sys::js_sys::{Float32Array, Uint8Array};

use super::values::{Outcome, Value, floats, grid, list, plain, set};
use crate::session::{self, Answer, Fields, Session, Subject};

const MAX_PHANTOM: usize = 4096;
/// Browsers make no longer array than 2 GB.
const MAX_VOXELS: u64 = 500_000_000;

pub fn phantom(size: Value) -> Outcome {
    let size = Some(size.count()?).filter(|side| (1..=MAX_PHANTOM).contains(side));
    let size = size.ok_or(format!("a phantom's size is from 1 to {MAX_PHANTOM}"))?;
    let geometry = Geometry::fully_sampled(size)?;
    Ok(grid(&Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry)))
}

/// `source` is a grid, or the names of some of the `files`. Others of those may be named by the options.
pub fn open(source: Value, options: Value, files: Value) -> Outcome<(Session, JsValue)> {
    cubelens_io::mount(&files.list(|file| file.cast("a File"))?)?;
    let mut settings: SourceOptions = options.options(&[])?;
    let (scan, path, unused) = if source.is_array() {
        let found = settings.gather(&source.list(Value::parse)?)?;
        (found.scan, Some(found.path), found.unused)
    } else {
        (Scan::from_samples("the scan", source.grid::<ndarray::IxDyn>()?)?, None, Vec::new())
    };
    let scan = settings.apply(scan)?;
    let described = plain(&session::describe(&scan, path.as_deref(), &settings, &unused));
    Ok((Session::new(Subject::Scan(Preview::new(scan).into())), described))
}

pub async fn call(
    session: &mut Session,
    job: &Job,
    name: &str,
    [options, own]: [Fields; 2],
) -> Outcome {
    if name == "volume" {
        return volume(session, job, options).await;
    }
    Ok(match session.call(job, name, [options, own]).await? {
        Answer::Fields(fields) => plain(&fields),
        Answer::Bytes(bytes) => Uint8Array::from(&bytes[..]).into(),
        Answer::Grid(plane, fields) => set(
            set(plain(&fields), "data", floats(&plane)),
            "shape",
            list(plane.shape().iter().copied()),
        ),
    })
}

/// The slices go straight into JavaScript's memory, since the module's own is scarce.
async fn volume(session: &mut Session, job: &Job, options: Fields) -> Outcome {
    let (preview, options) = session.scan(options)?;
    let plan = preview.plan_async(job, &options).await?;
    let shape = plan.volume_info().shape;
    let voxels: u64 = shape.iter().map(|&len| len as u64).product();
    if voxels > MAX_VOXELS {
        return Err(format!(
            "a volume of {shape:?} is past a browser's 2 GB; bin it, or use `cubelens view`"
        )
        .into());
    }
    let data = Float32Array::new_with_length(voxels as u32);
    let take = |number: usize, slice: ArrayView2<f32>| {
        let [start, end] = [number, number + 1].map(|count| (count * slice.len()) as u32);
        data.subarray(start, end).copy_from(slice.as_slice().expect("a slice is contiguous"));
    };
    preview.stream_async(job, &plan, take).await?;
    let header = Uint8Array::from(&plan.tiff_header(preview.scan())?[..]);
    let fields = [("data", data.into()), ("shape", list(shape)), ("tiffHeader", header.into())];
    Ok(fields
        .into_iter()
        .fold(plain(&session::bad_pixels(preview)), |all, (key, value)| set(all, key, value)))
}
