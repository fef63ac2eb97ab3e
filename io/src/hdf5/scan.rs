//! Opens the scan in a DXchange or a NeXus file.

use std::sync::Arc;

use super::Container;
use super::survey::{Survey, sibling};
use crate::error::{At, Problem, problem};
use crate::input::Input;
use crate::scan::Selection;
use crate::{Field, Result, Scan, ScanOptions, Stack};

const DXCHANGE: &str = "/exchange/data";

struct Source(Container);

pub(crate) fn open_scan(input: &Input, options: &ScanOptions) -> Result<Scan> {
    Container::open(input).and_then(|file| Source(file).scan(options)).at(&input.path)
}

impl Source {
    fn has(&self, name: &str) -> Result<bool, Problem> {
        Ok(self.0.shape(name)?.is_some())
    }

    fn existing<'a>(&self, name: &'a str) -> Result<&'a str, Problem> {
        let missing = || problem(std::io::ErrorKind::NotFound, format!("it has no dataset {name}"));
        self.has(name)?.then_some(name).ok_or_else(missing)
    }

    fn frames(&self, name: &str, is_field: bool) -> Result<Arc<dyn Stack>, Problem> {
        self.0.frames(self.existing(name)?, is_field)
    }

    /// Angles without a unit are degrees, as DXchange specifies.
    fn degrees(&self, name: &str) -> Result<Vec<f64>, Problem> {
        let values = self.0.numbers(self.existing(name)?)?;
        let unit = ["units", "unit"]
            .iter()
            .find_map(|attribute| self.0.text_attribute(name, attribute))
            .unwrap_or_default();
        match unit.trim().to_lowercase().as_str() {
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
        let mut scan = Scan::new(self.frames(&data, false)?);
        let mut origin = format!("frames {data}");
        let total = scan.projections.shape()[0];

        let field = |leaf| -> Result<_, Problem> {
            let name = sibling(&data, leaf);
            let frames = self.has(&name)?.then(|| self.frames(&name, true)).transpose()?;
            Ok(frames.filter(|frame| frame.shape()[0] > 0).map(Field::Frames))
        };
        (scan.flat, scan.dark) = (field("data_white")?, field("data_dark")?);
        let mut projections: Vec<usize> = Vec::new();
        if let Some(key) = key.or_else(|| (data != DXCHANGE).then(|| survey.key(&data))?) {
            projections = self.sort_frames(&mut scan, &key)?;
            origin += &format!(", keys {key}");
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
            let all = self.degrees(&name)?;
            scan.degrees = Some(match all.len() {
                len if len == count || total == count => all,
                len if len == total => projections.iter().map(|&frame| all[frame]).collect(),
                len => return Err(format!("{name} has {len} angles, but {data} has {total} frames, of which {count} are projections").into()),
            });
            origin += &format!(", angles {name}");
        }
        Ok(Scan { origin, files: self.0.files(), ..scan })
    }

    /// Parts the frames by their keys, and gives the places of the projections. Frames with a key
    /// other than 0, 1 and 2 are left out.
    fn sort_frames(&self, scan: &mut Scan, key: &str) -> Result<Vec<usize>, Problem> {
        let keys = self.0.numbers(self.existing(key)?)?;
        let stack = scan.projections.clone();
        if keys.len() != stack.shape()[0] {
            return Err(format!(
                "{key} has {} keys, but there are {} frames",
                keys.len(),
                stack.shape()[0]
            )
            .into());
        }
        let places = |wanted: f64| {
            (0..keys.len()).filter(|&frame| keys[frame] == wanted).collect::<Vec<_>>()
        };
        let select = |wanted| -> Option<Arc<dyn Stack>> {
            keys.contains(&wanted)
                .then(|| Arc::new(Selection { stack: stack.clone(), frames: places(wanted) }) as _)
        };
        scan.projections = select(0.0).ok_or(format!("{key} marks no frame as a projection"))?;
        scan.flat = select(1.0).map(Field::Frames).or(scan.flat.take());
        scan.dark = select(2.0).map(Field::Frames).or(scan.dark.take());
        Ok(places(0.0))
    }
}
