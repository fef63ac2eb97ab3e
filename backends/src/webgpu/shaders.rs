//! Gives a kernel the same WGSL in every process.
//!
//! CubeCL declares variables in the order of a hash map. A driver keeps what it has compiled by the
//! shader's code, so it would compile most kernels again at each start.

use std::fmt;

use cubecl::ir::{StorageType, TargetProperties};
use cubecl::prelude::{
    CompiledKernel, ComputeClient, CubeCount, KernelId, KernelMetadata, Runtime,
};
use cubecl::server::{ExecutionMode, KernelArguments};
use cubecl::wgpu::{AutoCompiler, WgpuDevice, WgpuRuntime};
use cubecl::{CompilationError, Compiler, CubeTask};

use crate::relay::Launcher;

type Source = Box<dyn CubeTask<AutoCompiler>>;

/// Passes launches on to CubeCL's own runtime, whose shaders then have their variables in order.
#[derive(Clone)]
pub struct Sorter(pub ComputeClient<WgpuRuntime>);

impl fmt::Debug for Sorter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sorter").finish_non_exhaustive()
    }
}

impl Launcher for Sorter {
    type Compiler = AutoCompiler;
    type Device = WgpuDevice;

    const NAME: &'static str = "wgpu";

    fn max_cube_count() -> (u32, u32, u32) {
        WgpuRuntime::max_cube_count()
    }

    fn require_array_lengths() -> bool {
        WgpuRuntime::require_array_lengths()
    }

    fn target_properties() -> TargetProperties {
        WgpuRuntime::target_properties()
    }

    unsafe fn launch(
        &self,
        source: Source,
        cubes: CubeCount,
        arguments: KernelArguments,
        mode: ExecutionMode,
    ) {
        let source = Box::new(Sorted(source));
        match mode {
            // SAFETY: the caller answers for the kernel.
            ExecutionMode::Unchecked => unsafe {
                self.0.launch_unchecked(source, cubes, arguments)
            },
            _ => self.0.launch(source, cubes, arguments),
        }
    }
}

struct Sorted(Source);

impl KernelMetadata for Sorted {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn id(&self) -> KernelId {
        self.0.id()
    }

    fn address_type(&self) -> StorageType {
        self.0.address_type()
    }
}

impl CubeTask<AutoCompiler> for Sorted {
    fn compile(
        &self,
        compiler: &mut AutoCompiler,
        options: &<AutoCompiler as Compiler>::CompilationOptions,
        mode: ExecutionMode,
        address_type: StorageType,
    ) -> Result<CompiledKernel<AutoCompiler>, CompilationError> {
        let kernel = self.0.compile(compiler, options, mode, address_type)?;
        Ok(CompiledKernel { source: sort_declarations(&kernel.source), ..kernel })
    }
}

/// Sorts each run of lines that declare a local variable without a value.
fn sort_declarations(source: &str) -> String {
    let declares = |line: &str| line.starts_with("var l_") && !line.contains('=');
    let mut lines = Vec::from_iter(source.split_inclusive('\n'));
    lines.chunk_by_mut(|a, b| declares(a) && declares(b)).for_each(<[_]>::sort_unstable);
    lines.concat()
}

#[cfg(test)]
mod tests {
    use super::sort_declarations;

    #[test]
    fn a_declaration_passes_no_statement() {
        let source = "var l_9: u32;\nvar l_2: f32;\nvar l_1 = l_9;\nvar l_0: u32;\n}";
        let sorted = "var l_2: f32;\nvar l_9: u32;\nvar l_1 = l_9;\nvar l_0: u32;\n}";
        assert_eq!(sort_declarations(source), sorted);
    }
}
