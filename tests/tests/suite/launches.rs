//! Launches that fail must say so, and never download as stale data.

use cubecl::prelude::*;
use cubelens_backends::{Backend, Buffer, Device, Request, Result, launch, on_gpu};
use cubelens_tests::environment::backends;
use pollster::block_on;

#[cube(launch_unchecked)]
fn reverse(values: &mut Array<u32>, #[comptime] slots: usize) {
    let mut shared = SharedMemory::<u32>::new(slots);
    shared[UNIT_POS as usize] = values[UNIT_POS as usize];
    sync_cube();
    values[UNIT_POS as usize] = shared[3 - UNIT_POS as usize];
}

fn reversed(device: &Device, threads: usize, slots: usize) -> Result<Vec<u32>> {
    let values = Buffer::from_slice(device, &[1u32, 2, 3, 4])?;
    on_gpu!(device, |gpu| launch!(gpu, 1, threads, reverse(values.arg(), slots)))?;
    block_on(values.to_vec())
}

/// Failures reach every user of a device, so this runs in a process of its own.
#[test]
fn a_failed_launch_is_an_error_and_the_device_goes_on() {
    if !crate::is_alone("a_failed_launch") {
        return;
    }
    for (public, backend) in
        [(cubelens::Backend::Cuda, Backend::Cuda), (cubelens::Backend::Wgpu, Backend::Wgpu)]
    {
        if !backends().contains(&public) {
            continue;
        }
        let request = Request { backend: Some(backend), portable: true, ..Request::default() };
        let device = block_on(Device::open(&request)).unwrap();
        assert!(crate::refusal(reversed(&device, 512, 512)).contains("512 threads"));
        assert!(crate::refusal(reversed(&device, 4, 1 << 20)).contains("shared memory"));
        let panicked: Result<()> = on_gpu!(device, |_gpu| panic!("a kernel does not expand"));
        assert!(panicked.is_err());
        assert_eq!(reversed(&device, 4, 4).unwrap(), [4, 3, 2, 1]);
    }
}
