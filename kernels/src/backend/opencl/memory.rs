//! Buffers and images, and the copies to and from them.

use std::ops::Range;
use std::ptr;

use anyhow::{Context as _, Result, bail};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::{self as cl, Buffer as ClBuffer, CL_MEM_READ_WRITE, ClMem, Image};
use opencl3::types::{CL_BLOCKING, cl_image_desc, cl_image_format, cl_mem};

use super::driver::driver_error;
use crate::model::argument::ImageFormat;
use crate::model::element::Element;
use crate::model::fault::DeviceError;

pub(crate) enum Memory {
    Buffer(ClBuffer<u8>),
    /// An image with its width, height and depth. It is always read and written as a whole.
    Image(Image, [usize; 3]),
}

impl Memory {
    pub(super) fn buffer(context: &Context, size: usize) -> Result<Self> {
        // SAFETY: no host pointer is given. OpenCL has no empty buffer.
        let buffer =
            unsafe { ClBuffer::create(context, CL_MEM_READ_WRITE, size.max(1), ptr::null_mut()) };
        Ok(Self::Buffer(buffer?))
    }

    pub(super) fn image(context: &Context, format: &ImageFormat) -> Result<Self> {
        let ImageFormat { width, height, channels, element, is_normalized } = *format;
        let image_channel_data_type = match (element, is_normalized) {
            (Element::F32, _) => cl::CL_FLOAT,
            (Element::F16, _) => cl::CL_HALF_FLOAT,
            (Element::U8, true) => cl::CL_UNORM_INT8,
            (Element::U16, true) => cl::CL_UNORM_INT16,
            (Element::I8, true) => cl::CL_SNORM_INT8,
            (Element::I16, true) => cl::CL_SNORM_INT16,
            (Element::U8, _) => cl::CL_UNSIGNED_INT8,
            (Element::U16, _) => cl::CL_UNSIGNED_INT16,
            (Element::U32, _) => cl::CL_UNSIGNED_INT32,
            (Element::I8, _) => cl::CL_SIGNED_INT8,
            (Element::I16, _) => cl::CL_SIGNED_INT16,
            (Element::I32, _) => cl::CL_SIGNED_INT32,
            _ => bail!("an image cannot hold {element}"),
        };
        let image_channel_order = [cl::CL_R, cl::CL_RG, cl::CL_RGBA][channels / 2];
        let format = cl_image_format { image_channel_order, image_channel_data_type };
        // SAFETY: all zeros are a valid description, no host pointer is given, and both structs
        // outlive the call.
        let image = unsafe {
            let mut shape: cl_image_desc = std::mem::zeroed();
            (shape.image_type, shape.image_width, shape.image_height) =
                (cl::CL_MEM_OBJECT_IMAGE2D, width, height);
            Image::create(context, CL_MEM_READ_WRITE, &format, &shape, ptr::null_mut())
        };
        let refused =
            || format!("it has no {width} by {height} image with {channels} channels of {element}");
        Ok(Self::Image(image.with_context(refused)?, [width, height, 1]))
    }

    pub(super) fn handle(&self) -> cl_mem {
        match self {
            Self::Buffer(buffer) => buffer.get(),
            Self::Image(image, _) => image.get(),
        }
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Result<Self> {
        let Self::Buffer(buffer) = self else { bail!("an image has no slices") };
        // SAFETY: the driver checks that the range lies within the buffer.
        let part =
            unsafe { buffer.create_sub_buffer(CL_MEM_READ_WRITE, range.start, range.len().max(1)) };
        Ok(Self::Buffer(part?))
    }

    pub(super) fn write(
        &mut self,
        queue: &CommandQueue,
        offset: usize,
        bytes: &[u8],
    ) -> Result<(), DeviceError> {
        let (origin, from) = ([0; 3].as_ptr(), bytes.as_ptr().cast_mut().cast());
        // SAFETY: the call blocks, so `bytes` outlives it. The driver checks a buffer's range, and an
        // image is given all of its bytes.
        let written = unsafe {
            match self {
                _ if bytes.is_empty() => return Ok(()),
                Self::Buffer(to) => queue.enqueue_write_buffer(to, CL_BLOCKING, offset, bytes, &[]),
                Self::Image(to, sides) => queue.enqueue_write_image(
                    to,
                    CL_BLOCKING,
                    origin,
                    sides.as_ptr(),
                    0,
                    0,
                    from,
                    &[],
                ),
            }
        };
        written.map(drop).map_err(driver_error("write a buffer"))
    }

    pub(super) fn read(
        &self,
        queue: &CommandQueue,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<(), DeviceError> {
        // SAFETY: the call blocks, so `bytes` outlives it. The driver checks a buffer's range, and an
        // image is given room for all of its bytes.
        let read = unsafe {
            match self {
                _ if bytes.is_empty() => return Ok(()),
                Self::Buffer(from) => {
                    queue.enqueue_read_buffer(from, CL_BLOCKING, offset, bytes, &[])
                }
                Self::Image(from, sides) => {
                    let (origin, to) = ([0; 3].as_ptr(), bytes.as_mut_ptr().cast());
                    queue.enqueue_read_image(
                        from,
                        CL_BLOCKING,
                        origin,
                        sides.as_ptr(),
                        0,
                        0,
                        to,
                        &[],
                    )
                }
            }
        };
        read.map(drop).map_err(driver_error("read a buffer"))
    }

    pub(super) fn copy(
        &self,
        queue: &CommandQueue,
        to: &mut Self,
        size: usize,
    ) -> Result<(), DeviceError> {
        let (Self::Buffer(from), Self::Buffer(to), 1..) = (self, to, size) else { return Ok(()) };
        // SAFETY: no host memory is involved, and the driver checks the range.
        let copied = unsafe { queue.enqueue_copy_buffer(from, to, 0, 0, size, &[]) };
        copied.map(drop).map_err(driver_error("copy a buffer"))
    }

    pub(super) fn fill(
        &mut self,
        queue: &CommandQueue,
        pattern: &[u8],
        size: usize,
    ) -> Result<(), DeviceError> {
        match self {
            Self::Buffer(to) if size > 0 => {
                // SAFETY: the driver copies the pattern before it returns, and checks the range.
                let filled = unsafe { queue.enqueue_fill_buffer(to, pattern, 0, size, &[]) };
                filled.map(drop).map_err(driver_error("fill a buffer"))
            }
            // OpenCL fills an image with a colour, and converting that would not keep the pattern.
            _ => self.write(queue, 0, &pattern.repeat(size / pattern.len())),
        }
    }
}
