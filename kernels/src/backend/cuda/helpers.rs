//! graphrun's own small kernels, which the driver compiles from PTX.

use std::collections::HashMap;
use std::ffi::CStr;

use super::driver::{Driver, Handle, Owned, STREAM, check};
use super::launch::BoundKernel;
use crate::model::argument::Argument;
use crate::model::element::{Element, Scalar};
use crate::model::fault::DeviceError;
use crate::model::job::Launch;

/// `count_equal(a, b, bytes, count)` adds to `count` the bytes of the 32-bit words that are equal in
/// `a` and `b`.
pub(super) const COUNT_EQUAL: &CStr = c".version 6.0\n.target sm_50\n.address_size 64
.visible .entry count_equal(.param .u64 first, .param .u64 second, .param .u64 bytes, .param .u64 count) {
    .reg .u64 a, b, end, at, step, equal, place; .reg .u32 x, y, threads; .reg .pred p;
    ld.param.u64 a, [first]; ld.param.u64 b, [second]; ld.param.u64 end, [bytes];
    mov.u32 threads, %ntid.x; mov.u32 x, %ctaid.x; mov.u32 y, %tid.x;
    mad.lo.u32 x, x, threads, y; mul.wide.u32 at, x, 4;
    mov.u32 x, %nctaid.x; mul.lo.u32 x, x, threads; mul.wide.u32 step, x, 4;
    mov.u64 equal, 0;
    again: setp.ge.u64 p, at, end; @p bra done;
    add.u64 place, a, at; ld.global.u32 x, [place];
    add.u64 place, b, at; ld.global.u32 y, [place];
    setp.eq.u32 p, x, y; @p add.u64 equal, equal, 4;
    add.u64 at, at, step; bra again;
    done: ld.param.u64 place, [count]; red.global.add.u64 [place], equal;
    ret;
}";

pub(super) struct Helper {
    function: Handle,
    _module: Owned<Handle>,
}

impl Helper {
    /// Returns `None` if the driver does not take the kernel.
    pub fn load(driver: &Driver, ptx: &CStr, name: &CStr) -> Option<Self> {
        // SAFETY: the text ends with a NUL, and the driver copies it.
        let load =
            |handle: &mut Handle| unsafe { (driver.cuModuleLoadData)(handle, ptx.as_ptr().cast()) };
        let (module, mut function) = (Owned::new(load, driver.cuModuleUnload).ok()?, 0);
        // SAFETY: the module is loaded, and the name ends with a NUL.
        check(unsafe { (driver.cuModuleGetFunction)(&mut function, module.value, name.as_ptr()) })
            .ok()?;
        Some(Self { function, _module: module })
    }

    pub fn enqueue(
        &self,
        driver: &Driver,
        threads: usize,
        arguments: &[u64],
    ) -> Result<(), DeviceError> {
        let scalars =
            arguments.iter().flat_map(|number| Scalar::integer(Element::U64, (*number).into()));
        let launch = Launch::new(
            "a kernel of graphrun's",
            vec![threads],
            None,
            scalars.map(Argument::Scalar).collect(),
        );
        BoundKernel::new(driver, self.function, &launch, &HashMap::new())?.enqueue(driver, STREAM)
    }
}
