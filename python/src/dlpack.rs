//! Exchanges arrays with other libraries by DLPack's unversioned capsule, which all of them take.
#![expect(unsafe_code, reason = "the protocol passes raw pointers")]

use std::any::Any;
use std::ffi::{CStr, c_void};
use std::sync::Arc;

use cubelens::{Backend, Complex32};
use ndarray::ArrayViewD;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::{Array, Elements, Held, each_type, held_shape};
use crate::call::{Outcome, bad_input, call, guarded, is_forked};
use crate::device::Device;

const NAME: &CStr = c"dltensor";
const CPU: i32 = 1;
const CUDA: i32 = 2;
/// The codes of the kinds of number.
const UNSIGNED: u8 = 1;
const FLOAT: u8 = 2;
const COMPLEX: u8 = 5;

/// `DLTensor`
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

/// `DLManagedTensor`
#[repr(C)]
struct Managed {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

/// A tensor of ours, with all that it points to.
#[repr(C)]
struct Loan {
    managed: Managed,
    shape: Vec<i64>,
    strides: Vec<i64>,
    /// An [`Array`], or a copy on the host.
    owner: Box<dyn Any + Send>,
}

fn row_major_strides(shape: &[i64]) -> Vec<i64> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Arrays of the other backends are handed over as copies on the host.
pub fn place_of(array: &Array) -> (i32, i32) {
    let info = array.on().info();
    if info.backend() == Backend::Cuda { (CUDA, info.index() as i32) } else { (CPU, 0) }
}

/// # Safety
/// `managed` is from [`export`], and is passed once.
unsafe extern "C" fn end_loan(managed: *mut Managed) {
    if is_forked() {
        return;
    }
    // SAFETY: it is the first field of a `Loan` that was leaked from a box.
    let loan = unsafe { Box::from_raw(managed.cast::<Loan>()) };
    // The borrower's kernels may still be reading. If the device has failed, no one can be told here.
    let _ = guarded(move || {
        loan.owner
            .downcast_ref::<Array>()
            .map_or(Ok(()), |array| array.on().wait_for_borrowers())?;
        Ok(())
    });
}

/// # Safety
/// Python calls it once, with a capsule from [`export`].
unsafe extern "C" fn drop_capsule(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer renames the capsule, so under its first name the tensor is still ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, NAME.as_ptr()) == 1 {
            end_loan(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr()).cast());
        }
    }
}

/// The address of an array's elements in a place, and what keeps them there.
fn lend(array: &Array, device_type: i32, copies: bool) -> Outcome<(u64, Box<dyn Any + Send>)> {
    each_type!(array.elements(), |values| {
        if device_type == CPU {
            let mut copy = values.download()?;
            return Ok((copy.as_mut_ptr() as u64, Box::new(copy)));
        }
        let lent = if copies { array.try_clone()? } else { array.clone() };
        Ok((each_type!(lent.elements(), |values| values.cuda_address())?, Box::new(lent)))
    })
}

pub fn export<'py>(
    py: Python<'py>,
    array: &Array,
    wanted: Option<(i32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let place @ (device_type, device_id) = wanted.unwrap_or(place_of(array));
    if place != place_of(array) && place != (CPU, 0) || device_type == CPU && copy == Some(false) {
        return Err(PyBufferError::new_err(
            "the array cannot be in that place without a copy through the host",
        ));
    }
    let (address, owner) = call(py, || lend(array, device_type, copy == Some(true)))?;
    let (code, bits) = match array.elements() {
        Elements::U8(_) => (UNSIGNED, 8),
        Elements::U16(_) => (UNSIGNED, 16),
        Elements::F32(_) => (FLOAT, 32),
        Elements::C64(_) => (COMPLEX, 64),
    };
    let mut shape = Vec::from_iter(array.shape.iter().map(|&len| len as i64));
    let mut strides = row_major_strides(&shape);
    let tensor = Tensor {
        data: address as *mut c_void,
        device_type,
        device_id,
        ndim: shape.len() as i32,
        code,
        bits,
        lanes: 1,
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let managed = Managed { tensor, context: std::ptr::null_mut(), deleter: Some(end_loan) };
    let loan = Box::into_raw(Box::new(Loan { managed, shape, strides, owner }));
    // SAFETY: the name is static, and the loan lives until the capsule or its consumer ends it. Where no
    // capsule is made, nothing else has the loan.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(loan.cast(), NAME.as_ptr(), Some(drop_capsule)),
        )
        .inspect_err(|_| end_loan(loan.cast()))
    }
}

/// # Safety
/// The elements of a row-major array of this shape are at the address, in that place, and stay as they are
/// while the capsule lives.
unsafe fn take<T: Held>(
    device: &Device,
    place: (i32, i32),
    address: u64,
    shape: &[usize],
    capsule: Arc<Py<PyAny>>,
) -> Outcome<Array> {
    let device = device.open()?;
    if place.0 == CPU && address.is_multiple_of(align_of::<T>() as u64) {
        // SAFETY: as required above, and they are aligned.
        return Array::new(
            device.upload(unsafe { ArrayViewD::from_shape_ptr(shape, address as *const T) })?,
        );
    }
    if place != (CUDA, device.info().index() as i32) {
        return bad_input(format!(
            "the array is not aligned, or on another device than {:?}",
            device.info().name()
        ));
    }
    // SAFETY: as required above. The producer has made our stream wait for its own, and no `Array` is written.
    let held = unsafe { device.borrow_from_cuda::<T, _>(address, held_shape(shape), capsule) }?;
    Ok(Array::shared(held, shape))
}

/// Borrows a contiguous CUDA array, or uploads one of the host. The capsule stays unconsumed, so it frees
/// the producer's tensor itself, once our launches are done with that.
#[pyfunction]
pub fn from_dlpack(py: Python, device: &Device, capsule: &Bound<PyAny>) -> PyResult<Array> {
    // SAFETY: the call checks the object's type and its name. Under this one a capsule points to a
    // tensor that lives as long as it does.
    let managed = unsafe {
        ffi::PyCapsule_GetPointer(capsule.as_ptr(), NAME.as_ptr()).cast::<Managed>().as_ref()
    };
    let tensor = &managed.ok_or_else(|| PyErr::fetch(py))?.tensor;
    let numbers = |start: *mut i64| match usize::try_from(tensor.ndim) {
        // SAFETY: a tensor has a length for each axis, and either a stride or none at all.
        Ok(axes @ 1..) if !start.is_null() => unsafe { std::slice::from_raw_parts(start, axes) },
        _ => &[],
    };
    let lens = numbers(tensor.shape);
    let shape = Vec::from_iter(lens.iter().map(|&len| len.max(0) as usize));
    let mut steps = numbers(tensor.strides).iter().zip(row_major_strides(lens)).zip(lens);
    let is_contiguous = steps.all(|((&stride, expected), &len)| stride == expected || len == 1);
    let place = (tensor.device_type, tensor.device_id);
    let address = tensor.data as u64 + tensor.byte_offset;
    let kind = (tensor.code, tensor.bits, tensor.lanes);
    let capsule = Arc::new(capsule.clone().unbind());
    call(py, || {
        let take = match kind {
            _ if shape.contains(&0) => return bad_input(format!("an array of {shape:?} is empty")),
            _ if !is_contiguous => {
                return bad_input("the array is not contiguous, and its library cannot make it so");
            }
            (UNSIGNED, 8, 1) => take::<u8>,
            (UNSIGNED, 16, 1) => take::<u16>,
            (FLOAT, 32, 1) => take::<f32>,
            (COMPLEX, 64, 1) => take::<Complex32>,
            _ => return bad_input("the array is not of uint8, uint16, float32 or complex64"),
        };
        // SAFETY: the tensor is row-major and of this type, and lives as long as its capsule.
        unsafe { take(device, place, address, &shape, capsule.clone()) }
    })
}
