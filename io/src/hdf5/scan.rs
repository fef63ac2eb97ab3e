//! Opens the scan in a DXchange or a NeXus file.

use std::sync::Arc;

use super::survey::{Survey, sibling};
use super::{Container, metadata, nxtomo, setup};
use crate::error::{At, Problem, problem};
use crate::input::Input;
use crate::scan::permuted;
use crate::{Field, Result, Scan, ScanOptions, Stack, concatenate, select_frames};

const DXCHANGE: &str = "/exchange/data";
/// The axes of the frames, the rows and the columns in a stack of sinograms.
const SINOGRAMS: [usize; 3] = [1, 0, 2];

struct Source(Container);

pub(crate) fn open_scan(input: &Input, options: &ScanOptions) -> Result<Scan> {
    Container::open(input).and_then(|file| Source(file).scan(options)).at(&input.path)
}

pub(crate) fn open_reference(
    input: &Input,
    dataset: Option<&str>,
    role: crate::Role,
    is_sinogram: bool,
) -> Result<Arc<dyn Stack>> {
    Container::open(input)
        .and_then(|file| Source(file).reference(dataset, role, is_sinogram))
        .at(&input.path)
}

/// A dataset's frames by what they show, with the places of the projections among them.
#[derive(Default)]
struct Sorted {
    projections: Option<(Arc<dyn Stack>, Vec<usize>)>,
    flats: Option<Arc<dyn Stack>>,
    flats_around: Option<[usize; 2]>,
    darks: Option<Arc<dyn Stack>>,
}

impl Source {
    fn has(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.0.shape(name)?.is_some())
    }

    fn existing<'a>(&self, name: &'a str) -> Result<&'a str, Problem> {
        let missing = || problem(std::io::ErrorKind::NotFound, format!("it has no dataset {name}"));
        self.has(name)?.then_some(name).ok_or_else(missing)
    }

    /// A dataset as `(frames, rows, columns)`. For a sinogram, two axes are frames of one row.
    fn frames(
        &self,
        name: &str,
        is_field: bool,
        is_sinogram: bool,
    ) -> Result<Arc<dyn Stack>, Problem> {
        let stack = self.0.frames(self.existing(name)?, is_field)?;
        if self.has_two_axes(name)? {
            return if is_sinogram { permuted(stack, SINOGRAMS) } else { Ok(stack) };
        }
        let axes = self.0.text_attribute(name, "axes").unwrap_or_default().to_lowercase();
        match Vec::from_iter(axes.split([':', ',']).map(str::trim))[..] {
            ["y", _, "x"] => permuted(stack, SINOGRAMS),
            ["x", _, _] | ["y", "x", _] => {
                Err(format!("the axes of {name} are {axes}; only theta:y:x and y:theta:x are read")
                    .into())
            }
            _ => Ok(stack),
        }
    }

    fn has_two_axes(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.0.shape(name)?.is_some_and(|shape| shape.len() == 2))
    }

    /// Angles without a unit are degrees, as DXchange specifies.
    fn degrees(&self, name: &str) -> Result<Vec<f64>, Problem> {
        let values = self.0.numbers(self.existing(name)?)?;
        let unit = setup::unit_of(&self.0, name);
        match unit.as_str() {
            "" | "°" | "deg" | "degree" | "degrees" => Ok(values),
            "rad" | "radian" | "radians" => Ok(values.into_iter().map(f64::to_degrees).collect()),
            _ => Err(format!("the unit of {name} is {unit:?}, not degrees or radians").into()),
        }
    }

    fn scan(&self, options: &ScanOptions) -> Result<Scan, Problem> {
        let absolute = |name: &Option<String>| {
            name.as_ref().map(|path| format!("/{}", path.trim_matches('/')))
        };
        let [data, key, angles] =
            [&options.data_path, &options.key_path, &options.angles_path].map(absolute);
        let survey = std::cell::LazyCell::new(|| Survey::new(&self.0));
        let data = match data {
            Some(data) => data,
            None if self.has(DXCHANGE)? => DXCHANGE.into(),
            None => survey.frames(key.as_deref())?,
        };
        let own_key = (data != DXCHANGE).then(|| survey.key(&data)).flatten();
        let key = key.or(own_key.clone());
        let is_sinogram = self.has_two_axes(&data)?;
        let all = self.frames(&data, false, is_sinogram)?;
        let total = all.shape()[0];
        let sorted = self.sort(&data, all, key.as_deref(), is_sinogram)?;
        let (stack, projections) = sorted.projections.ok_or(format!(
            "{} marks no frame as a projection",
            key.as_deref().unwrap_or_default()
        ))?;
        let mut scan = Scan {
            flat: sorted.flats.map(Field::Frames),
            flats_around: sorted.flats_around,
            dark: sorted.darks.map(Field::Frames),
            is_sinogram,
            origin: format!("frames {data}"),
            ..Scan::new(stack)
        };
        if let Some(key) = &key {
            scan.origin += &format!(", keys {key}");
            nxtomo::add_metadata(&self.0, &mut scan, own_key.as_ref().unwrap_or(key), &projections);
        } else {
            setup::add_dxchange(&self.0, &mut scan);
            metadata::add_own_geometry(&self.0, &mut scan, &data);
        }

        let theta = sibling(&data, "theta");
        let count = scan.projections.shape()[0];
        let angles = match angles {
            _ if options.skips_angles => None,
            Some(name) => Some(name),
            None if self.has(&theta)? => Some(theta),
            None if data == DXCHANGE => None,
            None => survey.angles(&data, [total, count]),
        };
        if let Some(name) = angles {
            let all = scan.repeat_for_steps(self.degrees(&name)?);
            scan.degrees = Some(match all.len() {
                len if len == count || total == count => all,
                len if len == total => projections.iter().map(|&frame| all[frame]).collect(),
                len => return Err(format!("{name} has {len} angles, but {data} has {total} frames, of which {count} are projections").into()),
            });
            scan.origin += &format!(", angles {name}");
        }
        metadata::add_tomoscan(&self.0, &mut scan, !options.skips_angles)?;
        #[cfg(not(target_family = "wasm"))]
        match &key {
            Some(_) => {
                let stamps = survey.time_stamps(&data, total);
                scan.times = stamps.and_then(|name| setup::seconds(&self.0, &name, &projections));
            }
            None => scan.times = metadata::times_of_dxchange(&self.0, count),
        }
        #[cfg(target_family = "wasm")]
        if scan.degrees.is_none() && !options.skips_angles {
            scan.missing = self.0.missing_links();
        }
        Ok(Scan { files: self.0.files(), ..scan })
    }

    /// Finds the flats and the darks beside the dataset `data`, or by their keys among all its frames.
    /// Frames with a key other than 0, 1 and 2 are left out.
    fn sort(
        &self,
        data: &str,
        all: Arc<dyn Stack>,
        key: Option<&str>,
        is_sinogram: bool,
    ) -> Result<Sorted, Problem> {
        // Some beamlines keep those before and after the projections apart.
        let beside = |leaf: &str| -> Result<_, Problem> {
            let mut counts = [0; 3];
            let mut stacks = Vec::new();
            for (count, ending) in counts.iter_mut().zip(["_pre", "", "_post"]) {
                let name = sibling(data, &format!("{leaf}{ending}"));
                let stack =
                    self.has(&name)?.then(|| self.frames(&name, true, is_sinogram)).transpose()?;
                *count = stack.as_ref().map_or(0, |stack| stack.shape()[0]);
                stacks.extend(stack.filter(|_| *count > 0));
            }
            let joined = (!stacks.is_empty()).then(|| concatenate(stacks)).transpose();
            Ok((joined.map_err(crate::Error::into_problem)?, counts))
        };
        let (flats, [pre, plain, post]) = beside("data_white")?;
        let around =
            |before: usize, after: usize| (before > 0 && after > 0).then_some([before, after]);
        let mut sorted = Sorted {
            flats,
            flats_around: around(
                if pre > 0 { pre } else { plain },
                if post > 0 || pre == 0 { post } else { plain },
            ),
            darks: beside("data_dark")?.0,
            ..Sorted::default()
        };
        let Some(key) = key else {
            return Ok(Sorted { projections: Some((all, Vec::new())), ..sorted });
        };

        let keys = self.0.numbers(self.existing(key)?)?;
        if keys.len() != all.shape()[0] {
            return Err(format!(
                "{key} has {} keys, but there are {} frames",
                keys.len(),
                all.shape()[0]
            )
            .into());
        }
        let [projections, flats, darks] = [0.0, 1.0, 2.0]
            .map(|wanted| Vec::from_iter((0..keys.len()).filter(|&frame| keys[frame] == wanted)));
        let select =
            |places: &Vec<usize>| (!places.is_empty()).then(|| select_frames(&all, places.clone()));
        if let (Some(first), Some(last), false) =
            (projections.first(), projections.last(), flats.is_empty())
        {
            let after = flats.len() - flats.partition_point(|place| place < last);
            sorted.flats_around = around(flats.partition_point(|place| place < first), after);
        }
        sorted.flats = select(&flats).or(sorted.flats);
        sorted.darks = select(&darks).or(sorted.darks);
        Ok(Sorted { projections: select(&projections).map(|stack| (stack, projections)), ..sorted })
    }

    /// The frames of `dataset`, or the file's frames of a role, or all of a file that has no others.
    fn reference(
        &self,
        dataset: Option<&str>,
        role: crate::Role,
        is_sinogram: bool,
    ) -> Result<Arc<dyn Stack>, Problem> {
        if let Some(name) = dataset {
            return self.frames(&format!("/{}", name.trim_matches('/')), true, is_sinogram);
        }
        let survey = Survey::new(&self.0);
        let beside =
            sibling(DXCHANGE, if role == crate::Role::Flat { "data_white" } else { "data_dark" });
        let data = match () {
            _ if self.has(DXCHANGE)? => DXCHANGE.into(),
            _ if self.has(&beside)? => return self.frames(&beside, true, is_sinogram),
            _ if survey.has_key() => survey.frames(None)?,
            _ => survey.only_frames()?,
        };
        let all = self.frames(&data, true, is_sinogram)?;
        let key = (data != DXCHANGE).then(|| survey.key(&data)).flatten();
        let Sorted { flats, darks, .. } =
            self.sort(&data, all.clone(), key.as_deref(), is_sinogram)?;
        let is_scan = flats.is_some() || darks.is_some() || self.sweeps(&sibling(&data, "theta"));
        let own = if role == crate::Role::Flat { flats } else { darks };
        let missing = format!("it holds a scan without a {role}; name a dataset as FILE:/dataset");
        own.or((!is_scan).then_some(all))
            .ok_or_else(|| problem(std::io::ErrorKind::NotFound, missing))
    }

    /// Whether there are angles of this name, and the sample turns.
    fn sweeps(&self, name: &str) -> bool {
        self.degrees(name).is_ok_and(|degrees| crate::span_of(&degrees) > 1.0)
    }
}
