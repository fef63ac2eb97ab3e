//! One picture convolved with each filter of a bank.

mod blocks;
mod continued;
mod cpu;
mod direct;
mod flattened;
mod repair;
mod spectral;
mod strips;

use ndarray::{Ix2, Ix3};

use super::{Method, Options};
use crate::holes::Holes;
use crate::{Border, Device, DeviceArray, Error, Result};

/// The sizes of a convolution.
#[derive(Clone, Copy, Debug)]
struct Workload {
    height: usize,
    width: usize,
    filters: usize,
    /// The height and the width of each filter.
    rows: usize,
    columns: usize,
    border: Border,
}

impl Workload {
    /// The picture's row for each of `count` rows of the continued picture, from the first that a
    /// filter reaches.
    fn source_rows(&self, count: usize) -> Vec<u32> {
        self.border.sources((-((self.rows as isize - 1) / 2)..).take(count), self.height)
    }

    fn source_columns(&self, count: usize) -> Vec<u32> {
        self.border.sources((-((self.columns as isize - 1) / 2)..).take(count), self.width)
    }

    fn holes(&self, device: &Device) -> Result<Holes> {
        let rows = self.source_rows(self.height + self.rows - 1);
        let columns = self.source_columns(self.width + self.columns - 1);
        Holes::new(device, [self.height, self.width], [rows, columns])
    }

    /// The cheapest way that `method` allows, by a fixed model in units of one tap's multiplication,
    /// fitted to `cubelens bench bank` on an H100 and on two cores of an AMD EPYC.
    fn algorithm(&self, method: Method, device: &Device) -> Algorithm {
        let on_cpu = device.is_cpu();
        let (per_point, group) =
            if on_cpu { (165.0, 1) } else { (215.0, direct::group(self.filters)) };
        let pixels = (self.height * self.width) as f64;
        let transforms = (self.filters.div_ceil(2) + 1) as f64;
        let taps = self.filters.next_multiple_of(group) as f64 * (self.rows * self.columns) as f64;
        let strips = spectral::Strips::new(self);
        let strip_points = strips.count as f64 * strips.height as f64 * strips.width as f64;
        let by_blocks = |points| 24.0 * points * transforms + 45.0 * pixels * self.filters as f64;
        let may_sum = method != Method::Fft;
        let may_transform = method != Method::Direct;
        let costs = [
            (Algorithm::Direct, may_sum.then_some(taps * pixels)),
            (
                Algorithm::Blocks,
                blocks::points(self).filter(|_| may_transform && !on_cpu).map(by_blocks),
            ),
            (
                Algorithm::Flattened,
                flattened::Cut::new(self, device.limits())
                    .filter(|_| may_transform && !on_cpu)
                    .map(|cut| 130.0 * cut.points() as f64 * transforms),
            ),
            (Algorithm::Strips, may_transform.then_some(per_point * strip_points * transforms)),
        ];
        let allowed = costs.into_iter().filter_map(|(way, cost)| Some((way, cost?)));
        allowed.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(Algorithm::Direct, |cheapest| cheapest.0)
    }
}

/// Direct sums, or transforms of small blocks, of large ones or of whole strips.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Algorithm {
    Direct,
    Blocks,
    Flattened,
    Strips,
}

enum Engine {
    CpuDirect(cpu::Direct),
    CpuSpectral(Box<cpu::Spectral>, Holes),
    Direct(Box<direct::Direct>),
    Blocks(Box<blocks::Blocks>),
    Flattened(Box<flattened::Flattened>),
    Spectral(Box<spectral::Spectral>, Holes),
}

/// Convolves pictures of one size with one bank, as `scipy.ndimage.convolve` does with each filter.
///
/// By FFT, filters `2k` and `2k + 1` share a transform, and so their rounding errors. By either method, a
/// value that is not finite spoils only what the filters reach from it.
///
/// ```
/// use cubelens::Device;
/// use cubelens::filter::{Kernel, Options, Plan, dominant, energy, generate};
///
/// let device = Device::best()?;
/// let pair = |theta| [0.0, 90.0].map(|phase| Kernel::gabor(4.0).theta(theta).phase(phase));
/// let bank = generate(&device, [pair(0.0), pair(90.0)].as_flattened())?;
/// let rows = ndarray::Array2::from_shape_fn((40, 40), |(y, _)| [1.0, 0.0, -1.0, 0.0][y % 4]);
/// let mut plan = Plan::new(&device, (40, 40), bank, Options::default())?;
/// let responses = plan.run(&device.upload(rows.view())?)?;
/// let map = dominant(&energy(&responses)?, 2)?.download()?;
/// assert_eq!(map[(0, 20, 20)], 90.0);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Plan {
    device: Device,
    workload: Workload,
    engine: Engine,
}

impl Plan {
    /// Plans for pictures of `(height, width)`. The bank is `(filters, rows, columns)` of any size,
    /// with its origin at `(rows/2, columns/2)`.
    pub fn new(
        device: &Device,
        shape: (usize, usize),
        bank: DeviceArray<f32, Ix3>,
        options: Options,
    ) -> Result<Self> {
        bank.check("the bank", device, bank.shape())?;
        let (height, width) = shape;
        let (filters, rows, columns) = bank.dim();
        if bank.is_empty() || height == 0 || width == 0 {
            return Err(Error::Input(format!(
                "the picture {shape:?} or the bank {:?} is empty",
                bank.dim()
            )));
        }
        let workload = Workload { height, width, filters, rows, columns, border: options.border };
        let build = || {
            device.check_floats(&[filters, height, width])?;
            Ok(match (device.is_cpu(), workload.algorithm(options.method, device)) {
                (true, Algorithm::Direct) => {
                    Engine::CpuDirect(cpu::Direct::new(device, workload, bank)?)
                }
                (true, _) => Engine::CpuSpectral(
                    cpu::Spectral::new(device, workload, bank.buffer.host())?.into(),
                    workload.holes(device)?,
                ),
                (false, Algorithm::Direct) => {
                    Engine::Direct(direct::Direct::new(device, workload, bank)?.into())
                }
                (false, Algorithm::Blocks) => {
                    Engine::Blocks(blocks::Blocks::new(device, workload, bank.buffer)?.into())
                }
                (false, Algorithm::Flattened) => Engine::Flattened(
                    flattened::Flattened::new(device, workload, bank.buffer)?.into(),
                ),
                (false, Algorithm::Strips) => Engine::Spectral(
                    spectral::Spectral::new(device, workload, &bank.buffer)?.into(),
                    workload.holes(device)?,
                ),
            })
        };
        let describe = |error: Error| {
            error.during(format!("a bank of {filters} on a picture of {height} × {width}"))
        };
        Ok(Self { device: device.clone(), workload, engine: build().map_err(describe)? })
    }

    /// [`Method::Direct`] or [`Method::Fft`], whichever is in use.
    pub fn method(&self) -> Method {
        if matches!(self.engine, Engine::CpuDirect(_) | Engine::Direct(_)) {
            Method::Direct
        } else {
            Method::Fft
        }
    }

    /// The responses `(filters, height, width)`.
    pub fn run(&mut self, picture: &DeviceArray<f32, Ix2>) -> Result<DeviceArray<f32, Ix3>> {
        let Workload { filters, height, width, .. } = self.workload;
        let mut responses = DeviceArray::unwritten(&self.device, Ix3(filters, height, width))?;
        self.run_into(picture, &mut responses).map(|()| responses)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &mut self,
        picture: &DeviceArray<f32, Ix2>,
        responses: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let Workload { filters, height, width, .. } = self.workload;
        picture.check("the picture", &self.device, &[height, width])?;
        responses.check("the output", &self.device, &[filters, height, width])?;
        let input = &picture.buffer;
        let output = &mut responses.buffer;
        match &mut self.engine {
            Engine::CpuDirect(engine) => engine.run(input.host(), output.host_mut()),
            Engine::CpuSpectral(engine, holes) => {
                let convolve = |input: &[f32], output: &mut [f32]| engine.run(input, output);
                holes.around(&self.device, [1, filters], input, output, convolve)?;
            }
            Engine::Direct(engine) => engine.run(&self.device, input, output)?,
            Engine::Blocks(engine) => engine.run(&self.device, input, output)?,
            Engine::Flattened(engine) => engine.run(&self.device, input, output)?,
            Engine::Spectral(engine, holes) => {
                engine.run(&self.device, input, output)?;
                holes.spoil(&self.device, [1, filters], input, output)?;
            }
        }
        Ok(())
    }
}
