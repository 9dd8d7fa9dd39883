//! An allocator that asks for huge pages beneath large blocks, as numpy's does.

#![expect(unsafe_code, reason = "an allocator is an `unsafe` trait")]

use std::alloc::{GlobalAlloc, Layout, System};

const LARGE: usize = 4 << 20;

/// The system's allocator, with huge pages for large blocks. Faulting a large buffer in one small
/// page at a time would take longer than encoding and sending the value that it holds.
#[derive(Debug)]
pub struct Allocator;

/// The size of a page of memory.
pub fn page_size() -> usize {
    // SAFETY: takes no pointer. rustix would ask the kernel in ways that a cell may not.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Gives `madvise`'s advice on each page that holds a part of the block. A refusal is ignored.
///
/// # Safety
///
/// The block must be allocated. The advice must change no byte, since the first and the last page
/// may hold other blocks too.
pub unsafe fn advise_pages(block: *mut u8, size: usize, advice: libc::c_int) {
    // From the start of its page: a mapping that is advised in part cannot be grown in place.
    let lead = block.addr() % page_size();
    // SAFETY: each page of the range holds part of the block, and the advice changes no byte.
    unsafe { libc::madvise(block.wrapping_sub(lead).cast(), lead + size, advice) };
}

fn advise(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !block.is_null() {
        // SAFETY: the block has just been allocated, and this advice changes no byte.
        unsafe { advise_pages(block, size, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: each method passes its arguments to `System`, and returns what that does.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is that of `System`.
        advise(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is that of `System`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is that of `System`.
        advise(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is that of `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
