//! Calls NVRTC, the library that compiles CUDA C++. It needs no GPU.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;

use anyhow::{Context, Result, ensure};

use crate::backend::foreign::foreign_library;
use crate::model::encoding;

foreign_library!(Library {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut u32);
    nvrtcCreateProgram(*mut usize, *const c_char, *const c_char, c_int, *const u8, *const u8);
    nvrtcDestroyProgram(*mut usize);
    nvrtcAddNameExpression(usize, *const c_char);
    nvrtcCompileProgram(usize, c_int, *const *const c_char);
    nvrtcGetLoweredName(usize, *const c_char, *mut *const c_char);
    nvrtcGetProgramLogSize(usize, *mut usize);
    nvrtcGetProgramLog(usize, *mut u8);
    nvrtcGetPTXSize(usize, *mut usize);
    nvrtcGetPTX(usize, *mut u8);
    nvrtcGetCUBINSize(usize, *mut usize);
    nvrtcGetCUBIN(usize, *mut u8);
});

/// The statuses with which NVRTC refuses an option or a program.
const REFUSALS: [c_int; 2] = [5, 6];

pub(crate) struct Nvrtc {
    library: Library,
    /// The major and the minor version.
    pub version: (c_int, c_int),
}

#[derive(Default)]
pub(crate) struct Output {
    pub log: String,
    /// This is empty if NVRTC has refused the program.
    pub cubin: Vec<u8>,
    pub ptx: String,
    /// The symbol of each name that was asked for.
    pub symbols: Vec<String>,
}

/// The library that NVRTC loads by name, which the system's loader may not find by itself.
fn builtins(nvrtc: &Path) -> Option<PathBuf> {
    let files = nvrtc.parent()?.read_dir().ok()?.flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."))
        .map(|file| file.path())
        .min()
}

impl Nvrtc {
    pub fn open(file: &Path) -> Result<Self> {
        std::mem::forget(builtins(file).map(dlopen2::raw::Library::open));
        let library =
            Library::open(file).with_context(|| format!("cannot load {}", file.display()))?;
        let mut version = (0, 0);
        // SAFETY: both pointers outlive the call.
        unsafe { (library.nvrtcVersion)(&mut version.0, &mut version.1) };
        Ok(Self { library, version })
    }

    /// Whether this release compiles for cards of a compute capability.
    pub fn supports(&self, compute_capability: u32) -> bool {
        let mut count = 0;
        // SAFETY: the pointer outlives the call. On failure the count stays zero.
        unsafe { (self.library.nvrtcGetNumSupportedArchs)(&mut count) };
        let mut known = vec![0; count.max(0) as usize];
        // SAFETY: the list has room for as many numbers as NVRTC has announced.
        let status = (count > 0)
            .then(|| unsafe { (self.library.nvrtcGetSupportedArchs)(known.as_mut_ptr()) });
        status == Some(0) && known.contains(&compute_capability)
    }

    /// Compiles a text. `names` are C++ expressions for the kernels and variables that it must have.
    pub fn compile(&self, text: &str, options: &[String], names: &[String]) -> Result<Output> {
        let all = |texts: &[String]| texts.iter().map(|text| CString::new(&**text)).collect();
        let (options, names): (Result<Vec<_>, _>, Result<Vec<_>, _>) = (all(options), all(names));
        let (text, options, names) = (CString::new(text)?, options?, names?);
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let (nvrtc, mut program) = (&self.library, 0);
        // SAFETY: every string ends with a NUL and outlives the program, each result is read into as
        // many bytes as NVRTC has announced, and the symbols are copied before the program is destroyed.
        let (status, output) = unsafe {
            let (name, none) = (c"program.cu".as_ptr(), ptr::null());
            (nvrtc.nvrtcCreateProgram)(&mut program, text.as_ptr(), name, 0, none, none);
            names
                .iter()
                .for_each(|name| _ = (nvrtc.nvrtcAddNameExpression)(program, name.as_ptr()));
            let status =
                (nvrtc.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
            let read = |size: unsafe extern "C" fn(usize, *mut usize) -> c_int,
                        get: unsafe extern "C" fn(usize, *mut u8) -> c_int| {
                let mut length = 0;
                size(program, &mut length);
                let mut bytes = vec![0; length];
                (length > 0).then(|| get(program, bytes.as_mut_ptr()));
                bytes
            };
            let as_text = |bytes: Vec<u8>| encoding::decode(&bytes).replace('\0', "");
            let symbol = |name: &CString| {
                let mut symbol = c"".as_ptr();
                (nvrtc.nvrtcGetLoweredName)(program, name.as_ptr(), &mut symbol);
                CStr::from_ptr(symbol).to_string_lossy().into_owned()
            };
            let log = as_text(read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
            let output = match status {
                0 => Output {
                    log,
                    cubin: read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                    ptx: as_text(read(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)),
                    symbols: names.iter().map(symbol).collect(),
                },
                _ => Output { log, ..Output::default() },
            };
            (nvrtc.nvrtcDestroyProgram)(&mut program);
            (status, output)
        };
        ensure!(
            status == 0 || REFUSALS.contains(&status),
            "NVRTC failed with error {status}\n{}",
            output.log
        );
        Ok(output)
    }
}
