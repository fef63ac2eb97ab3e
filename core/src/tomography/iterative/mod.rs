//! Iterative reconstruction: SIRT and CGLS on any [`Operator`](super::project::Operator), and total variation
//! on the convolution that projecting and back-projecting make together.
//!
//! A solver never waits for its device: step lengths stay there, one for each slice.

mod choice;
#[cfg(feature = "io")]
pub mod coupled;
mod extension;
mod least_squares;
mod normal;
mod tv;
mod vectors;

use cubelens_backends::Buffer;

use crate::device::Scratch;
use crate::tomography::analytic::fourier::useful_pairs;
use crate::tomography::geometry::{Geometry, Region};
use crate::tomography::options::{Method, Options};
use crate::tomography::project::FourierProjector;
use crate::{Device, Error, Result};
use extension::Extension;
use least_squares::LeastSquares;
use tv::Tv;

/// Is called before each iteration, and stops the solver by failing.
pub type Checkpoint<'a> = dyn FnMut() -> Result<()> + 'a;

/// A checkpoint that calls `check` about ten times a second, or else at each iteration. It first waits for
/// the device, so that little work is queued when the solver stops.
#[cfg(not(target_family = "wasm"))]
pub fn paced<'a>(
    device: &'a Device,
    mut check: impl FnMut() -> Result<()> + 'a,
) -> impl FnMut() -> Result<()> + 'a {
    let mut since = None;
    let (mut stride, mut done) = (1u32, 0);
    move || {
        let start = *since.get_or_insert_with(std::time::Instant::now);
        if done == stride {
            device.sync()?;
            let rate = f64::from(done) / start.elapsed().as_secs_f64();
            (stride, done) = (((0.1 * rate) as u32).clamp(1, 1000), 0);
            since = Some(std::time::Instant::now());
            check()?;
        }
        done += 1;
        Ok(())
    }
}

/// A browser cannot wait, and stops its worker instead.
#[cfg(target_family = "wasm")]
pub fn paced<F>(_: &Device, check: F) -> F {
    check
}

enum Algorithm {
    LeastSquares(Box<LeastSquares<FourierProjector>>),
    Tv(Box<Tv>),
}

/// Reconstructs slices by an iterative method, a few pairs at a time.
pub struct Solver {
    device: Device,
    extension: Extension,
    region: Region,
    unit: f32,
    iterations: usize,
    algorithm: Algorithm,
    /// The continued projections, and the whole slices, of the rows in hand.
    data: Scratch<f32>,
    slices: Scratch<f32>,
    /// The most rows that have been in hand.
    capacity: usize,
}

impl Solver {
    /// The options are checked, and of an iterative method.
    pub fn new(device: &Device, geometry: &Geometry, options: &Options) -> Result<Self> {
        let extension = Extension::new(device, geometry, options.extend == Some(true))?;
        let algorithm = match (options.method, options.weight) {
            (Method::Tv, None) => {
                return Err(Error::option("weight", "a plan needs it; resolved options have it"));
            }
            (Method::Tv, Some(weight)) => Algorithm::Tv(
                Tv::new(device, &extension.geometry, weight, options.allow_negative == Some(true))?
                    .into(),
            ),
            (method, _) => Algorithm::LeastSquares(
                LeastSquares::new(
                    device,
                    FourierProjector::new(device, &extension.geometry)?,
                    method,
                )?
                .into(),
            ),
        };
        let mut solver = Self {
            device: device.clone(),
            extension,
            region: options.region(geometry.columns())?,
            unit: options.unit()? as f32,
            iterations: options.iteration_count().expect("the method is iterative"),
            algorithm,
            data: Scratch::default(),
            slices: Scratch::default(),
            capacity: 0,
        };
        device.raw.check_room(&solver.pair_bytes())?;
        Ok(solver)
    }

    /// The samples of one continued sinogram, and the pixels of its slice.
    fn lengths(&self) -> [usize; 2] {
        let geometry = &self.extension.geometry;
        [geometry.radians().len(), geometry.columns()]
            .map(|count| count.saturating_mul(geometry.columns()))
    }

    /// The bytes of each scratch buffer for one pair of slices.
    pub fn pair_bytes(&mut self) -> Vec<u64> {
        let own = self.lengths().map(Buffer::<[f32; 2]>::bytes).into();
        let others = match &mut self.algorithm {
            Algorithm::LeastSquares(solver) => solver.pair_bytes(),
            Algorithm::Tv(solver) => solver.pair_bytes(),
        };
        [own, others].concat()
    }

    /// The buffers may be longer than `rows` need.
    pub fn run(
        &mut self,
        input: &Buffer<f32>,
        rows: usize,
        output: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let device = &self.device.clone();
        // Scratch that grows is freed first, but what is kept counts as used.
        let pairs = if device.is_cpu() {
            1
        } else {
            useful_pairs(device, &self.pair_bytes(), device.raw.free_memory())
        };
        self.capacity = self.capacity.max(rows.min(2 * pairs).next_multiple_of(2));
        let [samples, pixels] = self.lengths();
        for first in (0..rows).step_by(self.capacity.max(2)) {
            let count = self.capacity.min(rows - first);
            let data = self.data.reserve(device, count * samples)?;
            self.extension.continue_rows(device, input, rows, first..first + count, data)?;
            let slices = self.slices.reserve(device, count * pixels)?;
            device.fill(slices, 0)?;
            match &mut self.algorithm {
                Algorithm::LeastSquares(solver) => {
                    solver.run(device, data, count, self.iterations, slices, checkpoint)
                }
                Algorithm::Tv(solver) => {
                    solver.run(device, data, count, self.iterations, slices, checkpoint)
                }
            }?;
            self.extension.crop(
                device,
                slices,
                first..first + count,
                self.region,
                self.unit,
                output,
            )?;
        }
        Ok(())
    }
}
