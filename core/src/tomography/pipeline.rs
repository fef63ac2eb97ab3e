//! A whole scan, from its source to a sink, in chunks that fit the device.

use std::ops::Range;

use cubelens_io::{Field, SampleType, SamplesMut, Scan, SliceSink};
use ndarray::{Ix2, Ix3, s};

use super::{Correction, Geometry, Options, Plan, check_size};
use crate::{Device, DeviceArray, Error, HostArray, Result, Sample};

/// More rows than these in a chunk make it no faster.
const CHUNK_ROWS: usize = 32;

/// The settings of a [`Pipeline`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PipelineOptions {
    plan: Options,
    center: Option<f64>,
    rows: Option<Range<usize>>,
}

impl PipelineOptions {
    /// The method, filter, region and unit.
    pub fn plan(mut self, options: Options) -> Self {
        self.plan = options;
        self
    }

    /// The column of the rotation axis. The default is the middle of the detector.
    pub fn center(mut self, center: f64) -> Self {
        self.center = Some(center);
        self
    }

    /// Reconstructs only these rows of the detector. A slice has the same bits whichever rows are
    /// asked for with it.
    pub fn rows(mut self, rows: Range<usize>) -> Self {
        self.rows = Some(rows);
        self
    }
}

/// Reads, corrects and reconstructs a [`Scan`], a chunk of rows at a time.
pub struct Pipeline {
    device: Device,
    scan: Scan,
    geometry: Geometry,
    correction: Correction,
    plan: Plan,
    rows: Range<usize>,
    /// The rows still to read. They start and end with whole pairs, counted from row 0.
    unread: Range<usize>,
    chunk_rows: usize,
    chunk: Option<Chunk>,
}

/// The memory for a number of rows.
struct Chunk {
    raw: Raw,
    fields: [DeviceArray<f32, Ix2>; 2],
    integrals: DeviceArray<f32, Ix3>,
    slices: Staged<f32>,
}

enum Raw {
    U8(Staged<u8>),
    U16(Staged<u16>),
    F32(Staged<f32>),
}

/// An array on the device, and its twin on the host.
struct Staged<T> {
    host: HostArray<T, Ix3>,
    device: DeviceArray<T, Ix3>,
}

impl<T: Sample> Staged<T> {
    fn new(device: &Device, shape: Ix3) -> Result<Self> {
        Ok(Self { device: DeviceArray::unwritten(device, shape)?, host: device.host_array(shape)? })
    }

    /// Reads `rows` and leaves their line integrals on the device.
    fn load(
        &mut self,
        (scan, rows): (&Scan, Range<usize>),
        wrap: fn(&mut [T]) -> SamplesMut,
        correction: &mut Correction,
        [flat, dark]: &mut [DeviceArray<f32, Ix2>; 2],
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let [angles, _, columns] = scan.projections.shape();
        let target = self.host.view_mut().into_slice().expect("a host array is contiguous");
        scan.projections.read(0..angles, rows.clone(), wrap(target))?;
        self.device.write(self.host.view())?;
        let Some(white) = &scan.flat else {
            return correction.repair_into(&self.device, integrals);
        };
        let black = scan.dark.as_ref().unwrap_or(&Field::Constant(0.0));
        flat.write(white.mean(rows.clone(), columns)?.view())?;
        dark.write(black.mean(rows, columns)?.view())?;
        correction.normalize_into(&self.device, flat, dark, integrals)
    }
}

impl Pipeline {
    /// Checks the scan and the options, and that the device has room for a chunk.
    pub fn new(device: &Device, scan: Scan, options: PipelineOptions) -> Result<Self> {
        let geometry = geometry(&scan, options.center)?;
        check_fields(&scan)?;
        let height = scan.projections.shape()[1];
        let rows = options.rows.unwrap_or(0..height);
        if rows.is_empty() || rows.end > height {
            let problem = format!("{rows:?} is empty or outside the scan's rows 0..{height}");
            return Err(Error::option("rows", problem));
        }
        let mut plan = Plan::new(device, &geometry, options.plan)?;
        let unread = rows.start / 2 * 2..rows.end.next_multiple_of(2).min(height);
        let chunk_rows = chunk_rows(&mut plan, scan.projections.sample_type(), unread.len())?;
        let (device, correction) = (device.clone(), Correction::new(device)?);
        Ok(Self { device, scan, geometry, correction, plan, rows, unread, chunk_rows, chunk: None })
    }

    /// The detector's width, the centre and the angles in use.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The slices, and the height and width of each.
    pub fn volume_shape(&self) -> [usize; 3] {
        let (height, width) = self.plan.slice_shape();
        [self.rows.len(), height, width]
    }

    /// The correction, which counts the bad pixels so far.
    pub fn correction(&self) -> &Correction {
        &self.correction
    }

    /// Reconstructs all remaining rows into `sink` and finishes it. After each chunk, `progress`
    /// is told how many slices that had.
    #[cfg(not(target_family = "wasm"))]
    pub fn run(
        &mut self,
        mut sink: Box<dyn SliceSink>,
        mut progress: impl FnMut(usize),
    ) -> Result<()> {
        while let Some(slices) = pollster::block_on(self.step(sink.as_mut()))? {
            progress(slices);
        }
        Ok(sink.finish()?)
    }

    /// Reconstructs the next chunk into `sink` and gives its number of slices, or `None` when all
    /// rows are done.
    pub async fn step(&mut self, sink: &mut dyn SliceSink) -> Result<Option<usize>> {
        let rows = self.unread.start..self.unread.end.min(self.unread.start + self.chunk_rows);
        if rows.is_empty() {
            return Ok(None);
        }
        let kept = self.chunk.take().filter(|chunk| chunk.integrals.dim().1 == rows.len());
        let chunk = kept.map_or_else(|| self.allocate(rows.len()), Ok)?;
        let Chunk { raw, fields, integrals, slices } = self.chunk.insert(chunk);

        let (source, correction) = ((&self.scan, rows.clone()), &mut self.correction);
        match raw {
            Raw::U8(raw) => {
                raw.load(source, |it| SamplesMut::U8(it), correction, fields, integrals)
            }
            Raw::U16(raw) => {
                raw.load(source, |it| SamplesMut::U16(it), correction, fields, integrals)
            }
            Raw::F32(raw) => {
                raw.load(source, |it| SamplesMut::F32(it), correction, fields, integrals)
            }
        }?;
        self.plan.run_into(integrals, &mut slices.device)?;
        slices.device.download_into_async(slices.host.view_mut()).await?;

        let wanted = rows.start.max(self.rows.start)..rows.end.min(self.rows.end);
        let part = s![wanted.start - rows.start..wanted.end - rows.start, .., ..];
        sink.write(wanted.start, slices.host.view().slice(part))?;
        self.unread.start = rows.end;
        Ok(Some(wanted.len()))
    }

    fn allocate(&self, rows: usize) -> Result<Chunk> {
        let ([angles, _, columns], device) = (self.scan.projections.shape(), &self.device);
        let (shape, (height, width)) = (Ix3(angles, rows, columns), self.plan.slice_shape());
        let field = || DeviceArray::unwritten(device, Ix2(rows, columns));
        Ok(Chunk {
            raw: match self.scan.projections.sample_type() {
                SampleType::U8 => Raw::U8(Staged::new(device, shape)?),
                SampleType::U16 => Raw::U16(Staged::new(device, shape)?),
                SampleType::F32 => Raw::F32(Staged::new(device, shape)?),
            },
            fields: [field()?, field()?],
            integrals: DeviceArray::unwritten(device, shape)?,
            slices: Staged::new(device, Ix3(rows, height, width))?,
        })
    }
}

fn geometry(scan: &Scan, center: Option<f64>) -> Result<Geometry> {
    let ([angles, rows, columns], name) = (scan.projections.shape(), scan.projections.path());
    if [angles, rows, columns].contains(&0) {
        let shape = [angles, rows, columns];
        return Err(Error::Input(format!("{} is empty: its shape is {shape:?}", name.display())));
    }
    check_size(angles, columns)?;
    let geometry = match &scan.degrees {
        None => Geometry::half_turn(columns, angles),
        Some(degrees) if degrees.len() == angles => {
            Geometry::from_degrees(columns, degrees.clone())
        }
        Some(degrees) => {
            let (count, name) = (degrees.len(), name.display());
            return Err(Error::Input(format!(
                "there are {count} angles, but {name} has {angles} projections"
            )));
        }
    };
    let center = center.unwrap_or(geometry.center());
    Ok(geometry.with_center(center))
}

fn check_fields(scan: &Scan) -> Result<()> {
    if scan.flat.is_none() && scan.dark.is_some() {
        return Err(Error::option("flat", "a scan with a dark needs a flat too"));
    }
    let level = |field: &Option<Field>| match field {
        Some(Field::Constant(value)) => Some(*value),
        Some(_) => None,
        None => Some(0.0),
    };
    if let (Some(_), Some(flat), Some(dark)) = (&scan.flat, level(&scan.flat), level(&scan.dark))
        && flat <= dark
    {
        return Err(Error::option("flat", format!("{flat} is not above the dark, {dark}")));
    }
    let frame = &scan.projections.shape()[1..];
    for (name, field) in [("flat", &scan.flat), ("dark", &scan.dark)] {
        let problem = match field {
            Some(Field::Constant(value)) if !value.is_finite() => format!("it is {value}"),
            Some(Field::Frames(stack)) if stack.shape()[1..] != *frame => format!(
                "the frames of {} are {:?}, but the projections are {frame:?}",
                stack.path().display(),
                &stack.shape()[1..]
            ),
            _ => continue,
        };
        return Err(Error::option(name, problem));
    }
    Ok(())
}

/// The rows of a chunk: as many as leave the plan room to take them at once, and at least a pair.
fn chunk_rows(plan: &mut Plan, kind: SampleType, total: usize) -> Result<usize> {
    let (sizes, device, scratch) = (plan.sizes, plan.device.raw.clone(), plan.pair_bytes());
    let pixels = sizes.angles as u64 * sizes.columns as u64;
    let slice = 4 * sizes.region.height as u64 * sizes.region.width as u64;
    let row = [pixels * kind.bytes() as u64, 4 * pixels, slice, 8 * sizes.columns as u64];
    let check = |rows: usize| {
        let pairs = rows.div_ceil(2) as u64;
        let shared = (pairs - 1) * scratch.iter().sum::<u64>();
        let arrays = row.iter().map(|bytes| rows as u64 * bytes + 64);
        let needed: Vec<u64> = arrays.chain(scratch.iter().copied()).collect();
        device
            .check_room(&needed)
            .map(|()| needed.iter().sum::<u64>() + shared <= device.free_memory())
    };
    let fewest = total.min(2);
    check(fewest).map_err(|error| Error::from(error).during(sizes.job()))?;
    let mut candidates = (1..=CHUNK_ROWS / 2).rev().map(|pairs| (2 * pairs).min(total));
    Ok(candidates.find(|&rows| check(rows).unwrap_or(false)).unwrap_or(fewest))
}
