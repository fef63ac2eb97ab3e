//! Opens a volume in any format that is written, to read a few slices at a time.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, s};
use serde_json::Value;

use super::{SliceFolder, VolumeInfo, zarr};
use crate::error::{At, Problem, unsuitable};
use crate::format::Format;
use crate::input::{Input, is_folder};
use crate::picture::tiff as pages;
use crate::scan::{Flat, Tiffs, open_file, tilt_series};
use crate::{PictureFile, Result, SampleType, Scan, Stack, hdf5, ownership};

/// A volume, or a series of them, that is read only as its slices are asked for.
#[derive(Clone, Debug)]
pub struct Volume {
    /// The slices of all its steps, and then those of each coarser copy that a Zarr store has.
    levels: Vec<Arc<dyn Stack>>,
    info: VolumeInfo,
}

/// What the first page of a TIFF says. The steps are ImageJ's or OME's.
fn describe_tiff(input: &Input) -> Result<VolumeInfo, Problem> {
    let text = pages::first_description(&mut pages::open(input)?)?;
    let text = text.trim_end_matches('\0');
    let ome = roxmltree::Document::parse(text).ok();
    let element = |name: &str| ome.as_ref()?.descendants().find(|node| node.has_tag_name(name));
    let of_ome = |name: &str| element("Pixels")?.attribute(name);
    let file = PictureFile::open(&input.place).map_err(crate::Error::into_problem)?;
    let depth = |across: f64| {
        let [depth, width] = ["Z", "X"].map(|axis| of_ome(&format!("PhysicalSize{axis}")));
        let ratio = || Some(depth?.parse::<f64>().ok()? / width?.parse::<f64>().ok()?);
        let spacing = file.metadata().imagej("spacing").and_then(|it| it.parse().ok());
        let is_metric = matches!(file.metadata().imagej("unit"), Some("um" | "micron"));
        ratio().map(|ratio| ratio * across).or(spacing.filter(|_| is_metric)).unwrap_or(across)
    };
    let micrometres = |density: f64| format!("{:.6e}", 1e6 / density).parse().unwrap_or(0.0);
    // Programs that know no size write 72 or 96 pixels to the inch.
    let is_known = |[x, _]: &[f64; 2]| [72.0, 96.0].iter().all(|it| (x * 0.0254 - it).abs() > 1e-3);
    let size = file.metadata().per_metre().filter(is_known);
    let planes = ome.iter().flat_map(|ome| ome.descendants());
    let firsts = planes.filter(|node| node.attribute("TheZ") == Some("0"));
    Ok(VolumeInfo {
        parameters: element("Description").and_then(|node| node.text()).unwrap_or(text).into(),
        voxel_size: size.map(|size| size.map(micrometres)).map(|[x, y]| [depth(x), y, x]),
        steps: file.metadata().imagej("frames").and_then(|steps| steps.parse().ok()),
        times: firsts.filter_map(|plane| plane.attribute("DeltaT")?.parse().ok()).collect(),
        ..VolumeInfo::default()
    })
}

fn open_mrc(input: &Input) -> Result<(Arc<dyn Stack>, VolumeInfo)> {
    let (slices, header) = tilt_series::open(input)?;
    let cell = [(header.zlen, header.mz), (header.ylen, header.my), (header.xlen, header.mx)];
    let size = cell.map(|(angstroms, count)| angstroms / count as f32 / 1e4);
    let labels = String::from_utf8_lossy(&header.label);
    let window = || {
        let (low, high) =
            labels.split_once("window ")?.1.split([' ', '\0']).next()?.split_once("..")?;
        Some([low.parse().ok()?, high.parse().ok()?])
    };
    let info = VolumeInfo {
        voxel_size: size.iter().all(|len| len.is_normal()).then(|| size.map(f64::from)),
        // Our bytes are stored in 16 bits. Only their range tells them from words, whose window is made to fit.
        window: window().map(|[low, high]: [f64; 2]| {
            [low, if header.dmax <= 255.0 { low + 257.0 * (high - low) } else { high }]
        }),
        steps: (header.ispg == 401 && header.mz > 0).then(|| (header.nz / header.mz) as usize),
        ..VolumeInfo::default()
    };
    Ok((slices, info))
}

/// Our slices of one volume or series, or else whatever a scan's folder may hold.
fn open_folder(path: &Path) -> Result<(Arc<dyn Stack>, VolumeInfo)> {
    let entries = SliceFolder::entries(path)?;
    let Some(parameters) = entries.first().and_then(|entry| entry.parameters.as_ref()) else {
        return Ok((Scan::open(path)?.projections, VolumeInfo::default()));
    };
    let steps = SliceFolder::steps(path);
    let of_step = Vec::from_iter(entries.chunk_by(|a, b| a.path.parent() == b.path.parent()));
    let rows = |step: &[super::Entry]| Vec::from_iter(step.iter().map(|it| it.row.unwrap_or(0)));
    let first = rows(of_step[0]);
    let is_even = first.windows(3).all(|three| three[0] + three[2] == 2 * three[1]);
    let has_all_steps =
        steps.last().is_none_or(|last| *last == SliceFolder::step_path(path, of_step.len() - 1));
    if !(is_even && has_all_steps && of_step.iter().all(|step| rows(step) == first)) {
        return Err("some of its slices are missing; `resume` makes them").at(path);
    }
    let files = Vec::from_iter(entries.iter().map(|entry| Input::new(&entry.path)));
    let info = VolumeInfo {
        parameters: parameters.clone(),
        steps: steps.last().map(|_| of_step.len()),
        ..describe_tiff(&files[0]).at(&files[0].path)?
    };
    Ok((Arc::new(Tiffs::open(path, files)?), info))
}

/// What a volume's parameters hold, which projections lack.
fn are_of_a_volume(parameters: &str) -> bool {
    parameters.parse::<Value>().is_ok_and(|fields| fields.get("checksum").is_some())
}

impl Volume {
    /// Opens a folder of slices, OME-Zarr, `.h5`, TIFF, MRC or `.npy`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, input) = (path.as_ref(), &Input::new(path.as_ref()));
        let (slices, info) = match Format::of(path) {
            _ if is_folder(path).at(path)? => match zarr::open(path).at(path)? {
                Some((levels, info)) => return Self::new(levels, info),
                None => open_folder(path)?,
            },
            Some(Format::Hdf5) => hdf5::open_volume(input).at(path)?,
            Some(Format::Mrc) => open_mrc(input)?,
            Some(Format::Tiff) => (
                Arc::new(Tiffs::open(path, vec![input.clone()])?) as _,
                describe_tiff(input).at(path)?,
            ),
            Some(Format::Npy) => match open_file(input, Flat::Sinogram)? {
                (_, true) => (open_file(input, Flat::Frame)?.0, VolumeInfo::default()),
                (slices, false) => (slices, VolumeInfo::default()),
            },
            _ => {
                let problem =
                    "a volume is read from a folder of slices, .zarr, .h5, .tif, .mrc or .npy";
                return Err(unsuitable(problem)).at(path);
            }
        };
        Self::new(vec![slices], info)
    }

    /// The volume of these slices.
    pub fn from_stack(slices: Arc<dyn Stack>) -> Result<Self> {
        Self::new(vec![slices], VolumeInfo::default())
    }

    fn new(levels: Vec<Arc<dyn Stack>>, mut info: VolumeInfo) -> Result<Self> {
        let [count, height, width] = levels[0].shape();
        if [count, height, width].contains(&0) {
            return Err("it has no voxels").at(levels[0].path());
        }
        let stored = levels[0].frames_per_step().map(|depth| count / depth);
        info.steps = stored.or(info.steps).filter(|&steps| count.is_multiple_of(steps));
        info.shape = [count / info.steps.unwrap_or(1), height, width];
        info.sample_type = levels[0].sample_type();
        info.times.retain(|_| info.steps.is_some());
        let fields = info.parameters.parse::<Value>().unwrap_or_default();
        let window = serde_json::from_value(fields["window"].clone()).ok();
        info.window = info.window.or(window).filter(|_| info.sample_type != SampleType::F32);
        Ok(Self { levels, info })
    }

    /// Whether a path is a volume that cubelens has written, or a Zarr store, and so no scan. It opens few files.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let (path, input) = (path.as_ref(), &Input::new(path.as_ref()));
        let is_ours = |info: VolumeInfo| are_of_a_volume(&info.parameters);
        match Format::of(path) {
            _ if path.is_dir() => {
                let folder = SliceFolder::steps(path).into_iter().next().unwrap_or(path.into());
                let mut files = folder.read_dir().into_iter().flatten().flatten();
                let slice = files.find_map(|file| super::Entry::of(&file.path()));
                slice.and_then(|it| it.parameters).is_some_and(|it| are_of_a_volume(&it))
                    || [".zattrs", "zarr.json"].iter().any(|name| path.join(name).is_file())
            }
            Some(Format::Hdf5) => hdf5::open_volume(input).is_ok_and(|(_, info)| is_ours(info)),
            Some(Format::Tiff) => describe_tiff(input).is_ok_and(is_ours),
            Some(Format::Mrc) => {
                let mut header = [0; 1024];
                input.open().is_ok_and(|mut file| file.read_exact(&mut header).is_ok())
                    && ownership::is_our_mrc(&header)
            }
            _ => false,
        }
    }

    /// The file or the folder, for messages.
    pub fn path(&self) -> &Path {
        self.levels[0].path()
    }

    /// Its shape, its type, and what else its file says.
    pub fn info(&self) -> &VolumeInfo {
        &self.info
    }

    /// The stored slices of all its steps, and then any coarser copies of them.
    pub fn levels(&self) -> &[Arc<dyn Stack>] {
        &self.levels
    }

    /// The value of a stored 0, and what each 1 adds to that.
    pub fn scale(&self) -> [f64; 2] {
        let is_bytes = self.info.sample_type == SampleType::U8;
        let most = if is_bytes { u8::MAX.into() } else { f64::from(u16::MAX) };
        self.info.window.map_or([0.0, 1.0], |[low, high]| [low, (high - low) / most])
    }

    /// The values that some rows of some slices of a level stand for. The slices count through all steps.
    pub fn read(
        &self,
        level: usize,
        slices: Range<usize>,
        rows: Range<usize>,
    ) -> Result<Array3<f32>> {
        let mut values =
            self.levels[level].samples(slices, rows)?.into_f32().slice_move(s![.., .., ..]);
        if self.info.window.is_some() {
            let [low, step] = self.scale().map(|it| it as f32);
            values.mapv_inplace(|stored| low + step * stored);
        }
        Ok(values)
    }
}
