//! Launches that fail must say so, and never download as stale data.

use cubecl::prelude::*;
use cubelens_backends::{
    Backend, Buffer, Device, ReadOnly, Readback, Request, Result, launch, on_gpu,
};
use cubelens_tests::environment::backends;
use pollster::block_on;

use crate::refusal;

/// More shared memory than any device has, which only the runtime finds out.
const TOO_MANY_SLOTS: usize = 1 << 20;

#[cube(launch_unchecked)]
fn reverse(input: &ReadOnly<u32>, output: &mut Array<u32>, #[comptime] slots: usize) {
    let mut shared = SharedMemory::<u32>::new(slots);
    shared[UNIT_POS as usize] = input[UNIT_POS as usize];
    sync_cube();
    output[UNIT_POS as usize] = shared[3 - UNIT_POS as usize];
}

#[cube(launch_unchecked)]
fn twice(values: &mut Array<u32>) {
    values[UNIT_POS as usize] *= 2;
}

fn queue_reverse(
    device: &Device,
    input: &Buffer<u32>,
    output: &mut Buffer<u32>,
    threads: usize,
    slots: usize,
) -> Result<()> {
    // Bounds: both arrays have four values, and a launch of more threads is refused.
    on_gpu!(device, |gpu| launch!(gpu, 1, threads, reverse(input.arg(), output.arg_out(), slots)))
}

fn queue_twice(device: &Device, values: &mut Buffer<u32>) -> Result<()> {
    // Bounds: the array has four values.
    on_gpu!(device, |gpu| launch!(gpu, 1, 4, twice(values.arg_mut())))
}

fn gpus() -> impl Iterator<Item = Device> {
    let kinds =
        [(cubelens::Backend::Cuda, Backend::Cuda), (cubelens::Backend::Wgpu, Backend::Wgpu)];
    kinds.into_iter().filter(|(public, _)| backends().contains(public)).map(|(_, backend)| {
        let request = Request { backend: Some(backend), portable: true, ..Request::default() };
        block_on(Device::open(&request)).unwrap()
    })
}

fn counting(device: &Device) -> Buffer<u32> {
    Buffer::from_slice(device, &[1, 2, 3, 4]).unwrap()
}

/// The first launch is still compiling while the buffers of the others are dropped, and new ones take their places.
#[test]
fn launches_that_wait_keep_their_own_buffers() {
    for device in gpus() {
        let reversed = |first: u32| {
            let input = Buffer::from_slice(&device, &[first, 0, 0, 0]).unwrap();
            let mut output = Buffer::new(&device, 4).unwrap();
            queue_reverse(&device, &input, &mut output, 4, 5 + first as usize % 3).unwrap();
            output
        };
        for (first, output) in (0..).zip(Vec::from_iter((0..30).map(reversed))) {
            assert_eq!(block_on(output.to_vec()).unwrap(), [0, 0, 0, first]);
        }
    }
}

/// Failures reach every user of a device, so this runs in a process of its own.
#[test]
fn a_failed_launch_is_an_error_and_the_device_goes_on() {
    if !crate::is_alone("a_failed_launch") {
        return;
    }
    for device in gpus() {
        let reversed = |threads, slots| {
            let mut output = counting(&device);
            queue_reverse(&device, &counting(&device), &mut output, threads, slots)?;
            block_on(output.to_vec())
        };
        assert!(refusal(reversed(512, 512)).contains("512 threads"));
        assert!(refusal(reversed(4, TOO_MANY_SLOTS)).contains("shared memory"));
        let panicked: Result<()> = on_gpu!(device, |_gpu| panic!("a kernel does not expand"));
        assert!(panicked.is_err());
        assert_eq!(reversed(4, 4).unwrap(), [4, 3, 2, 1]);
    }
}

#[test]
fn a_readback_has_each_download_and_hears_of_a_failure() {
    if !crate::is_alone("a_readback_has") {
        return;
    }
    for device in gpus() {
        let [input, mut output] = [(); 2].map(|()| counting(&device));
        let mut readback = Readback::new(&device, 4).unwrap();
        let mut read = |buffer: &Buffer<u32>, len| {
            block_on(readback.read(buffer, len)).map(|()| readback.values().to_vec())
        };
        for len in [3, 0, 4] {
            assert_eq!(read(&input, len).unwrap(), [1, 2, 3, 4][..len]);
        }
        queue_reverse(&device, &input, &mut output, 4, TOO_MANY_SLOTS).unwrap();
        for _ in 0..2 {
            assert!(refusal(read(&output, 4)).contains("shared memory"));
        }
        queue_reverse(&device, &input, &mut output, 4, 4).unwrap();
        assert_eq!(read(&output, 2).unwrap(), [4, 3]);
    }
}

#[test]
fn an_array_stays_failed_until_it_is_written_again() {
    if !crate::is_alone("an_array_stays_failed") {
        return;
    }
    for device in gpus() {
        let [input, mut stale, mut derived, mut twin] = [(); 4].map(|()| counting(&device));
        let read = |buffer: &Buffer<u32>| block_on(buffer.to_vec());
        queue_reverse(&device, &input, &mut stale, 4, TOO_MANY_SLOTS).unwrap();
        queue_reverse(&device, &stale, &mut twin, 4, 4).unwrap();
        // Someone else hears of it first.
        assert!(block_on(device.sync()).is_err() && block_on(device.sync()).is_ok());
        for buffer in [&stale, &stale, &twin] {
            assert!(refusal(read(buffer)).contains("shared memory"));
        }
        assert_eq!(read(&input).unwrap(), [1, 2, 3, 4]);

        assert!(
            queue_reverse(&device, &stale, &mut derived, 4, 4).is_err() && read(&derived).is_err()
        );
        assert!(queue_twice(&device, &mut stale).is_err() && read(&stale).is_err());
        stale.write(&[5]).unwrap();
        assert!(read(&stale).is_err());

        stale.write(&[5, 6, 7, 8]).unwrap();
        queue_twice(&device, &mut stale).unwrap();
        queue_reverse(&device, &stale, &mut derived, 4, 4).unwrap();
        assert_eq!(read(&derived).unwrap(), [16, 14, 12, 10]);
    }
}
