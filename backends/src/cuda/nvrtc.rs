//! Calls one NVRTC library, which is loaded by its path.
//!
//! cudarc would ask the loader for `libnvrtc.so` first, whichever library we had chosen.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

use super::Version;
use crate::{Error, Result};

type Program = *mut c_void;
type Text = *const c_char;
/// Zero, or the number of an error.
type Status = c_int;

/// One of a program's results: a function that tells its length, and one that copies it.
#[derive(Debug)]
struct Output(
    unsafe extern "C" fn(Program, *mut usize) -> Status,
    unsafe extern "C" fn(Program, *mut u8) -> Status,
);

/// What a library says of itself.
#[derive(Debug)]
pub(super) struct Release {
    pub version: Version,
    /// The compute capabilities that it compiles for, as 75 for 7.5.
    pub architectures: Vec<c_int>,
}

/// The functions have their signatures in `nvrtc.h`.
#[derive(Debug)]
pub(super) struct Nvrtc {
    pub release: Release,
    create:
        unsafe extern "C" fn(*mut Program, Text, Text, c_int, *const Text, *const Text) -> Status,
    compile: unsafe extern "C" fn(Program, c_int, *const Text) -> Status,
    destroy: unsafe extern "C" fn(*mut Program) -> Status,
    describe: unsafe extern "C" fn(Status) -> Text,
    log: Output,
    cubin: Output,
    /// They keep the functions loaded.
    libraries: Vec<Library>,
}

fn load(path: &Path) -> Option<Library> {
    // SAFETY: loading NVIDIA's library runs nothing but its initialisers.
    unsafe { Library::new(path.as_os_str()) }.ok()
}

/// # Safety
/// `F` is the function's type, and it is not called after the library is dropped.
unsafe fn function<F: Copy>(library: &Library, name: &str) -> Option<F> {
    // SAFETY: as required above.
    unsafe { library.get::<F>(name) }.ok().map(|symbol| *symbol)
}

impl Nvrtc {
    pub fn open(path: &Path) -> Option<Self> {
        type Get = unsafe extern "C" fn(*mut c_int) -> Status;
        type GetTwo = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
        let library = load(path)?;
        let output = |name: &str| {
            let size = format!("{name}Size");
            // SAFETY: the types are the header's, and the library is kept beside the functions.
            unsafe { Some(Output(function(&library, &size)?, function(&library, name)?)) }
        };
        let (log, cubin) = (output("nvrtcGetProgramLog")?, output("nvrtcGetCUBIN")?);
        let (mut version, mut count) = ((0, 0), 0);
        // SAFETY: as above. The pointers are to live integers, as many as the library asks for.
        unsafe {
            function::<GetTwo>(&library, "nvrtcVersion")?(&mut version.0, &mut version.1);
            function::<Get>(&library, "nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            function::<Get>(&library, "nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Some(Self {
                release: Release { version, architectures },
                create: function(&library, "nvrtcCreateProgram")?,
                compile: function(&library, "nvrtcCompileProgram")?,
                destroy: function(&library, "nvrtcDestroyProgram")?,
                describe: function(&library, "nvrtcGetErrorString")?,
                log,
                cubin,
                libraries: vec![library],
            })
        }
    }

    /// Also loads what the library at `path` needs to compile, and keeps both for as long as the process.
    pub fn keep(mut self, path: &Path) -> &'static Self {
        self.libraries.extend(super::search::builtins(path).iter().filter_map(|path| load(path)));
        Box::leak(Box::new(self))
    }

    /// The machine code of a source, whose `headers` are names with their texts.
    pub fn build(
        &self,
        source: &CStr,
        headers: &[(&CStr, &CStr)],
        options: &[CString],
    ) -> Result<Vec<u8>> {
        let (names, texts): (Vec<_>, Vec<_>) =
            headers.iter().map(|(name, text)| (name.as_ptr(), text.as_ptr())).unzip();
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let mut program = null_mut();
        // SAFETY: the texts end in zeros and outlive the calls, and each list has the length that is
        // given. The program is live until it is destroyed.
        unsafe {
            let created = (self.create)(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                headers.len() as c_int,
                texts.as_ptr(),
                names.as_ptr(),
            );
            self.check(created, &[])?;
            let compiled = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let log = self.read(&self.log, program).unwrap_or_default();
            let cubin = self.check(compiled, &log).and_then(|()| self.read(&self.cubin, program));
            (self.destroy)(&mut program);
            cubin
        }
    }

    /// # Safety
    /// The program is live.
    unsafe fn read(&self, Output(size, copy): &Output, program: Program) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: as required above, and the bytes get the room that NVRTC asks for.
        unsafe {
            self.check(size(program, &mut len), &[])?;
            let mut bytes = vec![0; len];
            self.check(copy(program, bytes.as_mut_ptr()), &[]).map(|()| bytes)
        }
    }

    fn check(&self, status: Status, log: &[u8]) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC has a constant text for any number.
        let name = unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
        let log = String::from_utf8_lossy(log);
        Err(Error::failed(format!("NVRTC reports {name} {}", log.trim_end_matches('\0'))))
    }
}
