//! Declares the functions of a shared library that is loaded at run time, so that graphrun builds
//! and starts without it.

/// Defines a struct with a field for each function, and `open`, which loads them all from a file.
/// Every function returns a status, which is 0 for success.
macro_rules! foreign_library {
    ($name:ident { $($function:ident($($parameter:ty),*);)* }) => {
        #[expect(non_snake_case, reason = "the names are the library's own")]
        pub(crate) struct $name {
            $(pub $function: unsafe extern "C" fn($($parameter),*) -> std::ffi::c_int,)*
        }

        impl $name {
            pub fn open(file: impl AsRef<std::ffi::OsStr>) -> Result<Self, dlopen2::Error> {
                // The library stays loaded for good, so its functions stay valid.
                let library = std::mem::ManuallyDrop::new(dlopen2::raw::Library::open(file)?);
                // SAFETY: each function is declared as the library's header declares it.
                Ok(unsafe { Self { $($function: library.symbol(stringify!($function))?,)* } })
            }
        }
    };
}

pub(crate) use foreign_library;
