//! Makes the large buffers that saved variables are read into.

#![expect(unsafe_code, reason = "a new bytearray is advised and written through its pointer")]

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// Below this, a system call costs more than the faults that it saves.
const LARGE: usize = 256 << 10;

/// Does what `PyByteArray::new_with` does, but asks for all the pages at once, and for huge ones.
/// A fault for each page would otherwise be most of the cell's work in a restore. `fill` is given
/// one piece after another.
pub(crate) fn bytearray(
    py: Python<'_>,
    size: usize,
    mut fill: impl FnMut(&mut [u8]),
) -> PyResult<Bound<'_, PyByteArray>> {
    let array = PyByteArray::new(py, &[]);
    array.resize(size)?;
    let start = array.data();
    if size >= LARGE {
        for advice in [libc::MADV_HUGEPAGE, libc::MADV_POPULATE_WRITE] {
            // SAFETY: the array has `size` bytes, and neither advice changes its contents.
            unsafe { sandcell_codec::advise_pages(start, size, advice) };
        }
    }
    // A piece that has just been cleared is still in the processor's cache when it is filled.
    for offset in (0..size).step_by(LARGE) {
        let length = LARGE.min(size - offset);
        // SAFETY: the piece lies within the array, to which nothing else has a reference yet.
        unsafe {
            start.add(offset).write_bytes(0, length);
            fill(std::slice::from_raw_parts_mut(start.add(offset), length));
        }
    }
    Ok(array)
}
