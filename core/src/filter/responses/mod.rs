//! What is made of a bank's responses `(filters, height, width)`.

mod kernels;

use cubelens_backends::{launch, on_gpu};
use ndarray::{Ix2, Ix3};
use rayon::prelude::*;

use crate::kernel::THREADS;
use crate::pointwise::Pointwise;
use crate::separable::{self, Method};
use crate::{Border, DeviceArray, Error, Result};

type Stack = DeviceArray<f32, Ix3>;

fn checked_dim(responses: &Stack, multiple: usize) -> Result<(usize, usize, usize)> {
    if responses.is_empty() || !responses.dim().0.is_multiple_of(multiple) {
        let shape = responses.shape();
        return Err(Error::Input(format!(
            "responses of {shape:?} are empty, or not in groups of {multiple}"
        )));
    }
    Ok(responses.dim())
}

fn fill(output: &mut Stack, value: impl Fn(usize) -> f32 + Sync) {
    output
        .buffer
        .host_mut()
        .par_iter_mut()
        .enumerate()
        .for_each(|(index, result)| *result = value(index));
}

/// The magnitude `√(a² + b²)` of each successive pair of responses, as of two Gabor filters a
/// quarter period apart. It does not depend on a grating's phase.
pub fn energy(responses: &Stack) -> Result<Stack> {
    let device = responses.device();
    let (filters, height, width) = checked_dim(responses, 2)?;
    let mut output = DeviceArray::unwritten(device, Ix3(filters / 2, height, width))?;
    let pixels = height * width;
    if device.is_cpu() {
        let values = responses.buffer.host();
        fill(&mut output, |index| {
            let first = index / pixels * pixels + index;
            values[first].hypot(values[first + pixels])
        });
        return Ok(output);
    }
    let len = output.len();
    // Bounds: there are twice as many responses as the `len` results.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        kernels::energy(responses.buffer.arg(), output.buffer.arg_out(), len, pixels)
    ))?;
    Ok(output)
}

/// Makes responses to filters of `size × size` and norm 1 into HMAX's S1 layer, in place: each
/// magnitude over the L2 norm of its patch of `picture`. That is from 0 to 1, and 0 for a patch of
/// zeros.
///
/// The responses should be direct sums: by FFT, those of a dark patch drown in the rounding errors
/// of bright ones.
pub fn s1(
    responses: &mut Stack,
    picture: &DeviceArray<f32, Ix2>,
    size: usize,
    border: Border,
) -> Result<()> {
    let device = &responses.device().clone();
    let (_, height, width) = checked_dim(responses, 1)?;
    picture.check("the picture", device, &[height, width])?;
    if !(1..=2 * super::MAX_RADIUS + 1).contains(&size) {
        return Err(Error::option("size", format!("{size} is not the size of a filter")));
    }
    let mut squares = picture.to_f32()?;
    Pointwise::Times.run(&mut squares, picture, 0.0)?;
    // Summed directly, a dark patch's energy is not lost in a bright one's rounding.
    let ones = vec![1.0; size];
    let options = separable::Options { border, method: Method::Direct };
    let patches =
        separable::Plan::new(device, (height, width), &ones, &ones, options)?.run(&squares)?;
    let len = responses.len();
    let pixels = height * width;
    if device.is_cpu() {
        let values = responses.buffer.host_mut().par_iter_mut().enumerate();
        values.for_each(|(index, value)| {
            *value = kernels::share(*value, patches.buffer.host()[index % pixels])
        });
        return Ok(());
    }
    // Bounds: the responses have `len` elements, and the patches `pixels`.
    Ok(on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        kernels::s1(responses.buffer.arg_mut(), patches.buffer.arg(), len, pixels)
    ))?)
}

/// HMAX's C1 layer: the maximum over `scales` and over windows of `pool × pool`.
///
/// The S1 responses are `scales` runs of the same orientations. Windows start every `⌈pool/2⌉`
/// pixels from the top left, and the last ones are cut by the edge.
pub fn c1(responses: &Stack, scales: usize, pool: usize) -> Result<Stack> {
    let device = responses.device();
    let (filters, height, width) = checked_dim(responses, scales)?;
    if !(1..=128).contains(&pool) {
        return Err(Error::option("pool", format!("{pool} is not from 1 to 128")));
    }
    let step = pool.div_ceil(2);
    let orientations = filters / scales;
    let rows = height.div_ceil(step);
    let columns = width.div_ceil(step);
    let mut output = DeviceArray::unwritten(device, Ix3(orientations, rows, columns))?;
    if device.is_cpu() {
        fill(&mut output, |index| {
            let (top, left) = (index / columns % rows * step, index % columns * step);
            let planes = responses
                .buffer
                .host()
                .chunks(height * width)
                .skip(index / columns / rows)
                .step_by(orientations);
            let lines = planes.flat_map(|plane| plane.chunks(width).skip(top).take(pool));
            lines
                .flat_map(|line| line[left..].iter().take(pool))
                .fold(f32::MIN, |most, &value| most.max(value))
        });
        return Ok(output);
    }
    // Bounds: windows are cut at the responses' edges, and the output has one value for each.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        output.len().div_ceil(THREADS),
        THREADS,
        kernels::c1(
            responses.buffer.arg(),
            output.buffer.arg_out(),
            filters,
            orientations,
            height,
            width,
            pool
        )
    ))?;
    Ok(output)
}

/// The orientation of the strongest response at each pixel, as `(2, height, width)`: its angle in
/// degrees, then its magnitude. Filter `k` has the angle `180·(k mod orientations)/orientations`.
pub fn dominant(responses: &Stack, orientations: usize) -> Result<Stack> {
    let device = responses.device();
    let (filters, height, width) = checked_dim(responses, orientations)?;
    let mut output = DeviceArray::unwritten(device, Ix3(2, height, width))?;
    let pixels = height * width;
    let step = 180.0 / orientations as f32;
    if device.is_cpu() {
        fill(&mut output, |index| {
            let size =
                |filter: usize| responses.buffer.host()[filter * pixels + index % pixels].abs();
            let best = (0..filters)
                .fold(0, |best, filter| if size(filter) > size(best) { filter } else { best });
            if index < pixels { (best % orientations) as f32 * step } else { size(best) }
        });
        return Ok(output);
    }
    // Bounds: there are `filters` responses and two results, each of `pixels`.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        pixels.div_ceil(THREADS),
        THREADS,
        kernels::dominant(
            responses.buffer.arg(),
            output.buffer.arg_out(),
            filters,
            orientations,
            pixels,
            step
        )
    ))?;
    Ok(output)
}
