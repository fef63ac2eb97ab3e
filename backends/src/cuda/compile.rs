//! From a CubeCL kernel, through CUDA C++ and NVRTC, to a card's machine code.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use cubecl::CubeTask;
use cubecl::server::ExecutionMode;
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::PtxWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use cudarc::nvrtc::{result, sys};

use super::Version;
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

pub(super) fn compile(source: &Source, mode: ExecutionMode, card: Version) -> Result<Binary> {
    let features = CppSupportedFeatures { grid_constants: true, ..Default::default() };
    let options = CompilationOptions { warp_size: WARP, supports_features: features };
    let kernel = source
        .compile(&mut Compiler::default(), &options, mode, source.address_type())
        .map_err(Error::failed)?;
    Ok(Binary {
        entry: CString::new(kernel.entrypoint_name).map_err(Error::failed)?,
        shared_bytes: kernel.repr.map_or(0, |kernel| kernel.shared_memory_size() as u32),
        cubin: Program::new(&CString::new(kernel.source).map_err(Error::failed)?)?.build(card)?,
    })
}

struct Program(sys::nvrtcProgram);

fn check(outcome: sys::nvrtcResult) -> Result<()> {
    outcome.result().map_err(|error| Error::failed(format!("NVRTC reports {:?}", error.0)))
}

impl Program {
    fn new(source: &CStr) -> Result<Self> {
        let names = HEADERS.map(|(name, _)| name.as_ptr());
        let texts = HEADERS.map(|(_, text)| text.as_ptr());
        let mut program = null_mut();
        // SAFETY: the texts end in zeros and outlive the call, which copies them.
        check(unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                HEADERS.len() as i32,
                texts.as_ptr(),
                names.as_ptr(),
            )
        })?;
        Ok(Self(program))
    }

    fn build(self, (major, minor): Version) -> Result<Vec<u8>> {
        let options = [format!("--gpu-architecture=sm_{major}{minor}")];
        // SAFETY: the program is live, and the cubin gets the room that NVRTC asks for.
        unsafe {
            if let Err(error) = result::compile_program(self.0, &options) {
                let log = result::get_program_log(self.0).unwrap_or_default();
                let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
                let log = log.trim_end_matches('\0');
                return Err(Error::failed(format!("NVRTC reports {:?}: {log}", error.0)));
            }
            let mut len = 0;
            check(sys::nvrtcGetCUBINSize(self.0, &mut len))?;
            let mut cubin = vec![0u8; len];
            check(sys::nvrtcGetCUBIN(self.0, cubin.as_mut_ptr().cast())).map(|()| cubin)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: `new` made it, and nothing else has it.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
