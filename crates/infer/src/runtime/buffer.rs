//! Host memory for batches. With a GPU it is page-locked, so that copies run at the bus's full speed.

use super::gpu::Gpu;
use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, result, sys};
use std::ptr::NonNull;
use std::sync::Arc;

/// Host memory for a batch. ONNX Runtime is told that it is plain memory, since its own pinned allocator fails for
/// outputs on versions 1.27 to 1.31 and on a second GPU, and its pinned inputs are never copied to the device.
pub enum Buffer {
    /// Ordinary memory. The `u32` elements align it for any tensor.
    Plain(Vec<u32>),
    /// Pinned memory from CUDA's driver.
    PageLocked { start: NonNull<u8>, length: usize, context: Arc<CudaContext> },
}

// SAFETY: a buffer owns its memory, as a `Vec` does.
unsafe impl Send for Buffer {}
unsafe impl Sync for Buffer {}

impl Default for Buffer {
    fn default() -> Self {
        Self::Plain(Vec::new())
    }
}

impl Buffer {
    /// Grows the buffer to at least `length` bytes, which discards its contents. With a GPU, the new memory is
    /// page-locked for all GPUs.
    pub fn reserve(&mut self, length: usize, gpu: Option<&Gpu>) -> Result<()> {
        if self.bytes().len() >= length {
            return Ok(());
        }
        *self = Self::default();
        *self = match gpu.and_then(|gpu| gpu.context.clone()) {
            None => Self::Plain(vec![0; length.div_ceil(size_of::<u32>())]),
            // SAFETY: CUDA gives `length` bytes, aligned for any type, which are set here before any is read.
            Some(context) => unsafe {
                context.bind_to_thread()?;
                let start = result::malloc_host(length, sys::CU_MEMHOSTALLOC_PORTABLE)?;
                let start = NonNull::new(start.cast::<u8>()).context("CUDA gave no page-locked memory")?;
                start.write_bytes(0, length);
                Self::PageLocked { start, length, context }
            },
        };
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Plain(words) => bytemuck::cast_slice(words),
            // SAFETY: the memory is this buffer's own, and is set.
            Self::PageLocked { start, length, .. } => unsafe { std::slice::from_raw_parts(start.as_ptr(), *length) },
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Plain(words) => bytemuck::cast_slice_mut(words),
            // SAFETY: the memory is this buffer's own, and is set.
            Self::PageLocked { start, length, .. } => unsafe {
                std::slice::from_raw_parts_mut(start.as_ptr(), *length)
            },
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Self::PageLocked { start, context, .. } = self {
            // SAFETY: CUDA gave this memory, and nothing borrows it. If the GPU has failed, it is leaked.
            let _ = context.bind_to_thread().and_then(|()| unsafe { result::free_host(start.as_ptr().cast()) });
        }
    }
}
