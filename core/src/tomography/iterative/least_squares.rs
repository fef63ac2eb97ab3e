//! SIRT (Gilbert, Journal of Theoretical Biology 36, 1972), with each ray and each pixel divided by its
//! sum, and CGLS (Hestenes and Stiefel, Journal of Research of the National Bureau of Standards 49, 1952).

use cubelens_backends::Buffer;

use super::Checkpoint;
use super::vectors::{Factor, Reduction, Update};
use crate::device::Scratch;
use crate::tomography::options::Method;
use crate::tomography::project::{Operator, Shape};
use crate::{Device, Result};

/// A ray with a shorter path through the slice, in pixels, is mostly ringing, and SIRT leaves it out.
/// So it does a pixel that the detector sees from less than one view.
const LEAST_SUMS: [f32; 2] = [2.0, 0.5];

pub struct LeastSquares<A> {
    operator: A,
    /// For SIRT, the projection of ones and the back-projection of ones.
    sums: Option<[Buffer<f32>; 2]>,
    projected: Scratch<f32>,
    gradient: Scratch<f32>,
    direction: Scratch<f32>,
    /// The squared norms of the gradient, of the one before it, and of the direction's projections.
    squares: [Reduction; 3],
    /// The largest values of the projections.
    peaks: Reduction,
}

impl<A: Operator> LeastSquares<A> {
    pub fn new(device: &Device, mut operator: A, method: Method) -> Result<Self> {
        let [rays, voxels] = operator.shapes(1).map(Shape::len);
        let mut sums = || -> Result<_> {
            let ones = device.upload(ndarray::Array1::ones(rays.max(voxels)).view())?.buffer;
            let mut of_rays = device.buffer(rays)?;
            let mut of_pixels = device.buffer(voxels)?;
            operator.forward(&ones, 1, &mut of_rays)?;
            operator.adjoint(&ones, 1, &mut of_pixels)?;
            Ok([of_rays, of_pixels])
        };
        Ok(Self {
            sums: (method == Method::Sirt).then(&mut sums).transpose()?,
            operator,
            projected: Scratch::default(),
            gradient: Scratch::default(),
            direction: Scratch::default(),
            squares: Default::default(),
            peaks: Reduction::default(),
        })
    }

    pub fn pair_bytes(&mut self) -> Vec<u64> {
        let [rays, voxels] =
            self.operator.shapes(1).map(|shape| Buffer::<[f32; 2]>::bytes(shape.len()));
        [vec![rays, voxels, voxels], self.operator.pair_bytes()].concat()
    }

    /// `slices` begin as zeros. CGLS leaves its residual in `data`.
    pub fn run(
        &mut self,
        device: &Device,
        data: &mut Buffer<f32>,
        rows: usize,
        iterations: usize,
        slices: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        let operator = &mut self.operator;
        let [scan, volume] = operator.shapes(rows);
        let projected = self.projected.reserve(device, scan.len())?;
        let gradient = self.gradient.reserve(device, volume.len())?;
        if let Some([of_rays, of_pixels]) = &self.sums {
            for _ in 0..iterations {
                checkpoint()?;
                operator.forward(slices, rows, projected)?;
                Update::Residual.run(
                    device,
                    scan,
                    projected,
                    data,
                    Factor::Reciprocal(of_rays, LEAST_SUMS[0]),
                )?;
                operator.adjoint(projected, rows, gradient)?;
                Update::Add.run(
                    device,
                    volume,
                    slices,
                    gradient,
                    Factor::Reciprocal(of_pixels, LEAST_SUMS[1]),
                )?;
            }
            return Ok(());
        }

        let direction = self.direction.reserve(device, volume.len())?;
        let [now, before, curvature] = &mut self.squares;
        self.peaks.measure_peaks(device, scan, data)?;
        let peaks = self.peaks.values();
        for iteration in 0..iterations {
            checkpoint()?;
            std::mem::swap(now, before);
            operator.adjoint(data, rows, gradient)?;
            now.measure_squares(device, volume, gradient, peaks)?;
            match iteration {
                0 => std::mem::swap(direction, gradient),
                _ => Update::Scale.run(
                    device,
                    volume,
                    direction,
                    gradient,
                    Factor::Ratio(now.values(), before.values()),
                )?,
            }
            operator.forward(direction, rows, projected)?;
            curvature.measure_squares(device, scan, projected, peaks)?;
            let step = Factor::Ratio(now.values(), curvature.values());
            Update::Add.run(device, volume, slices, direction, step)?;
            Update::Subtract.run(device, scan, data, projected, step)?;
        }
        Ok(())
    }
}
