//! Arranges the template's memory so that a fork of it is cheap.
//!
//! A cell copies each page that it writes to, and most of the time and memory that it costs go on
//! that. Nothing here bears on confinement, and a step that the system refuses is left out.

use std::fs;

/// Nearly all of one of CPython's pools.
const DENSE: usize = 15 << 10;
/// A fragmented heap has a few thousand holes of each size.
const MAX_PLUGS: usize = 200_000;
/// `malloc` keeps up to seven freed blocks of each size up to this aside.
const CACHED: usize = 1032;
const HUGE_PAGE: usize = 2 << 20;

/// Fills an allocator's holes, so that a cell's new objects lie together rather than one on each
/// of the template's pages. `leak` takes a block of `size` bytes for good, and gives its address.
pub fn plug_holes(size: usize, mut leak: impl FnMut() -> usize) {
    let (mut last, mut run) = (0, 0);
    for _ in 0..MAX_PLUGS {
        let address = leak();
        run = if address == last + size { run + size } else { 0 };
        last = address;
        if run >= DENSE {
            return;
        }
    }
}

/// Does so for `malloc`, whose smallest block fits every hole.
pub(super) fn plug_malloc() {
    let leak = |size| std::hint::black_box(Vec::<u8>::with_capacity(size).leak()).as_ptr().addr();
    for size in (24..=CACHED).step_by(16) {
        (0..7).for_each(|_| _ = leak(size));
    }
    plug_holes(32, || leak(24));
}

/// Moves the heap to huge pages (Linux 6.1), of which a fork copies one entry in place of 512. A
/// cell's write still copies only a small page.
pub(super) fn collapse() {
    const MADV_COLLAPSE: i32 = 25;
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for (start, end) in maps.lines().filter_map(anonymous) {
        for page in (start.next_multiple_of(HUGE_PAGE)..end - end % HUGE_PAGE).step_by(HUGE_PAGE) {
            // Libraries reserve buffers that they hardly touch, and collapsing would fill them.
            if is_mostly_resident(page) {
                // SAFETY: the advice changes no byte of the range, which is mapped.
                unsafe { libc::madvise(page as *mut _, HUGE_PAGE, MADV_COLLAPSE) };
            }
        }
    }
}

/// The bounds of a private, writable mapping that no file backs.
fn anonymous(line: &str) -> Option<(usize, usize)> {
    let [range, "rw-p", _, _, "0", ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (start, end) = range.split_once('-')?;
    Some((usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?))
}

fn is_mostly_resident(start: usize) -> bool {
    let mut pages = vec![0_u8; HUGE_PAGE / crate::sys::page_size()];
    // SAFETY: the kernel writes one byte for each page of the range, and `pages` has as many.
    let known = unsafe { libc::mincore(start as *mut _, HUGE_PAGE, pages.as_mut_ptr()) } == 0;
    known && pages.iter().filter(|page| *page & 1 == 1).count() > pages.len() / 2
}
