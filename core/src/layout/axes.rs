//! Puts an array's axes in another order, or gives its elements an imaginary part.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::{ArrayViewD, ArrayViewMutD, Dimension};
use num_complex::Complex32;
use rayon::prelude::*;

use super::Float;
use crate::kernel::{Complex, ReadOnly, THREADS, complex, thread_index};
use crate::{DeviceArray, Error, Result};

/// A thread owns an element of the output, of `words` words. `steps` has the length of each of the
/// output's axes, from the last, and after each the input's stride along it.
#[cube(launch_unchecked)]
fn gather_strided(
    input: &ReadOnly<u32>,
    steps: &ReadOnly<u32>,
    output: &mut Array<u32>,
    axes: usize,
    len: usize,
    #[comptime] words: usize,
) {
    let index = thread_index();
    if index < len {
        let mut rest = index;
        let mut source = 0usize;
        for axis in 0..axes {
            let length = steps[2 * axis] as usize;
            source += rest % length * steps[2 * axis + 1] as usize;
            rest /= length;
        }
        #[unroll]
        for word in 0..words {
            output[index * words + word] = input[source * words + word];
        }
    }
}

/// A thread owns an element.
#[cube(launch_unchecked)]
fn add_imaginary(input: &ReadOnly<f32>, output: &mut Array<Complex>, len: usize) {
    let index = thread_index();
    if index < len {
        output[index] = complex(input[index], 0.0);
    }
}

/// Makes axis `axes[k]` of the array its axis `k`, as NumPy's `transpose`.
///
/// ```
/// let pairs = cubelens::Device::best()?.upload(ndarray::aview2(&[[1.0f32, 2.0], [3.0, 4.0]]))?;
/// assert_eq!(cubelens::layout::permute(&pairs, &[1, 0])?.download()?[(0, 1)], 3.0);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn permute<T: Float, D: Dimension>(
    array: &DeviceArray<T, D>,
    axes: &[usize],
) -> Result<DeviceArray<T, D>> {
    let shape = array.shape();
    if axes.len() != shape.len() || !(0..shape.len()).all(|axis| axes.contains(&axis)) {
        return Err(Error::Input(format!("{axes:?} is no order of the axes of {shape:?}")));
    }
    let mut dim = array.raw_dim();
    dim.slice_mut().iter_mut().zip(axes).for_each(|(len, &axis)| *len = shape[axis]);
    let device = array.device();
    let mut output = DeviceArray::unwritten(device, dim.clone())?;
    let len = output.len();
    if len == 0 {
        return Ok(output);
    }
    if device.is_cpu() {
        const SUITS: &str = "a buffer has its array's length";
        let source =
            ArrayViewD::from_shape(shape, array.buffer.host()).expect(SUITS).permuted_axes(axes);
        ArrayViewMutD::from_shape(dim.slice(), output.buffer.host_mut())
            .expect(SUITS)
            .assign(&source);
        return Ok(output);
    }
    let step =
        |&axis: &usize| [shape[axis], shape[axis + 1..].iter().product()].map(|count| count as u32);
    let steps = device.table(&Vec::from_iter(axes.iter().rev().flat_map(step)))?;
    // Bounds: each index is reduced to its axis's length, and both arrays have `len` elements.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        gather_strided(
            array.buffer.arg(),
            steps.arg(),
            output.buffer.arg_out(),
            axes.len(),
            len,
            size_of::<T>() / 4
        )
    ))?;
    Ok(output)
}

/// The same values, with imaginary parts of zero.
pub fn to_complex<D: Dimension>(array: &DeviceArray<f32, D>) -> Result<DeviceArray<Complex32, D>> {
    let device = array.device();
    let mut output = DeviceArray::<Complex32, D>::unwritten(device, array.raw_dim())?;
    let len = output.len();
    if device.is_cpu() {
        output
            .buffer
            .host_mut()
            .par_iter_mut()
            .zip(array.buffer.host())
            .for_each(|(to, &real)| *to = real.into());
        return Ok(output);
    }
    // Bounds: both arrays have `len` elements.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        add_imaginary(array.buffer.arg(), output.buffer.arg_out(), len)
    ))?;
    Ok(output)
}
