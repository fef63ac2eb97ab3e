//! From a CubeCL kernel, through CUDA C++ and NVRTC, to a card's machine code.

use std::ffi::{CStr, CString};

use cubecl::CubeTask;
use cubecl::server::ExecutionMode;
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::PtxWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};

use super::Version;
use super::nvrtc::Nvrtc;
use crate::{Error, Result};

pub(super) const WARP: u32 = 32;

/// CubeCL's source includes the toolkit's headers. NVRTC has built in all that our kernels use, so
/// these stand in.
const HEADERS: [(&CStr, &CStr); 2] = [
    (
        c"cuda_runtime.h",
        c"#if __CUDA_ARCH__ < 700\n#undef __grid_constant__\n#define __grid_constant__\n#endif\n",
    ),
    (c"mma.h", c""),
];

pub type Compiler = CppCompiler<CudaDialect<PtxWmmaCompiler>>;
pub type Source = Box<dyn CubeTask<Compiler>>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Binary {
    pub entry: CString,
    pub shared_bytes: u32,
    pub cubin: Vec<u8>,
}

pub(super) fn compile(
    nvrtc: &Nvrtc,
    source: &Source,
    mode: ExecutionMode,
    (major, minor): Version,
) -> Result<Binary> {
    // Only a kernel that asks for it gets approximate division.
    let features =
        CppSupportedFeatures { grid_constants: true, fast_math: true, ..Default::default() };
    let options = CompilationOptions { warp_size: WARP, supports_features: features };
    let kernel = source
        .compile(&mut Compiler::default(), &options, mode, source.address_type())
        .map_err(Error::failed)?;
    let text = |text: String| CString::new(text).map_err(Error::failed);
    let options = [text(format!("--gpu-architecture=sm_{major}{minor}"))?];
    Ok(Binary {
        entry: text(kernel.entrypoint_name)?,
        shared_bytes: kernel.repr.map_or(0, |kernel| kernel.shared_memory_size() as u32),
        cubin: nvrtc.build(&text(kernel.source)?, &HEADERS, &options)?,
    })
}
