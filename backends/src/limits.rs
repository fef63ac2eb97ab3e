//! What a device can do, as plain data that plans are made from.

/// The limits that every launch and allocation is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of shared memory in one cube.
    pub shared_bytes: usize,
    /// Threads in one cube.
    pub threads: usize,
    /// Cubes along the first axis of a launch.
    pub cubes: usize,
    /// Bytes in one buffer.
    pub buffer_bytes: u64,
    /// Whether 32 threads together multiply matrices of bytes, as PTX's `mma.m16n8k32` does.
    pub multiplies_byte_matrices: bool,
}

impl Limits {
    /// What every WebGPU implementation offers.
    pub const PORTABLE: Self = Self {
        shared_bytes: 16 << 10,
        threads: 256,
        cubes: 65_535,
        buffer_bytes: 128 << 20,
        multiplies_byte_matrices: false,
    };

    /// Kernels take a thread's number in its cube to have ten bits.
    pub const MAX_THREADS: usize = 1024;

    /// Kernels index with 32 bits, which reach this far in pairs of 16-bit samples.
    pub(crate) const ADDRESSABLE_BYTES: u64 = 1 << 33;

    /// The tighter of each limit.
    pub(crate) fn min(self, other: Self) -> Self {
        Self {
            shared_bytes: self.shared_bytes.min(other.shared_bytes),
            threads: self.threads.min(other.threads),
            cubes: self.cubes.min(other.cubes),
            buffer_bytes: self.buffer_bytes.min(other.buffer_bytes),
            multiplies_byte_matrices: self.multiplies_byte_matrices
                && other.multiplies_byte_matrices,
        }
    }
}
