//! Reads and restores the places of a set's items, so that a loaded set iterates in the same order
//! as the saved one, now and after the same changes. That order depends on all that was ever added
//! or removed, and Python has no interface to it.
//!
//! A layout is the position at which `pop` resumes, in eight bytes, and then a byte for each slot.

#![expect(unsafe_code, reason = "the stable ABI does not cover the inside of a set")]

use std::{ptr, slice};

use pyo3::exceptions::PyMemoryError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFrozenSet, PySet};

const EMPTY: u8 = 0;
const ITEM: u8 = 1;
const REMOVED: u8 = 2;
const SMALL_TABLE: usize = 8;

#[repr(C)]
#[derive(Clone, Copy)]
struct Slot {
    key: *mut ffi::PyObject,
    hash: isize,
}

impl Slot {
    const EMPTY: Self = Self { key: ptr::null_mut(), hash: 0 };

    fn kind(self) -> u8 {
        match self {
            Self { key, .. } if key.is_null() => EMPTY,
            Self { hash: -1, .. } => REMOVED,
            _ => ITEM,
        }
    }
}

/// CPython's `PySetObject`, which has been the same since 3.5.
#[repr(C)]
struct Set {
    head: ffi::PyObject,
    fill: usize,
    used: usize,
    mask: usize,
    table: *mut Slot,
    hash: isize,
    finger: usize,
    small_table: [Slot; SMALL_TABLE],
    weak_references: *mut ffi::PyObject,
}

/// The key that marks a removed item, or `None` if this interpreter's sets are not as we expect.
fn removed_key(py: Python<'_>) -> PyResult<Option<usize>> {
    static KEY: PyOnceLock<Option<usize>> = PyOnceLock::new();
    let find = || {
        let set = PySet::new(py, [3, 5])?;
        set.discard(3)?;
        if set.get_type().getattr("__basicsize__")?.extract::<usize>()? != size_of::<Set>() {
            return Ok(None);
        }
        // SAFETY: the object is as large as a `Set`, whose fields may hold any bits.
        let inner = unsafe { &*set.as_ptr().cast::<Set>() };
        let small = &inner.small_table;
        let fits = (inner.fill, inner.used, inner.mask) == (2, 1, SMALL_TABLE - 1)
            && ptr::eq(inner.table, small.as_ptr())
            && (small[3].kind(), small[5].hash) == (REMOVED, 5);
        Ok(fits.then_some(small[3].key.expose_provenance()))
    };
    KEY.get_or_try_init(py, find).copied()
}

fn is_set(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<PySet>() || object.is_exact_instance_of::<PyFrozenSet>()
}

/// The layout of a set or a frozen set. It is empty if it cannot be read.
#[pyfunction]
pub(crate) fn set_layout<'py>(set: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    let mut layout = Vec::new();
    if is_set(set) && removed_key(set.py())?.is_some() {
        // SAFETY: it is a set, whose table has `mask + 1` slots, and we hold the GIL.
        let (finger, slots) = unsafe {
            let inner = &*set.as_ptr().cast::<Set>();
            (inner.finger, slice::from_raw_parts(inner.table, inner.mask + 1))
        };
        layout.extend((finger as u64).to_le_bytes());
        layout.extend(slots.iter().map(|slot| slot.kind()));
    }
    Ok(PyBytes::new(set.py(), &layout))
}

/// Moves a set's items to the slots of `layout`, in the order of `items`, which must be the very
/// objects that it holds. Otherwise it does nothing. If the items' hashes are not what they were,
/// the set will not find them any more, so the caller must check that it does.
#[pyfunction]
pub(crate) fn arrange_set(
    set: &Bound<'_, PyAny>,
    items: Vec<Bound<'_, PyAny>>,
    layout: &[u8],
) -> PyResult<()> {
    let (Some(removed), Some((finger, kinds))) =
        (removed_key(set.py())?, layout.split_first_chunk())
    else {
        return Ok(());
    };
    let count = |kind| kinds.iter().filter(|it| **it == kind).count();
    let (used, fill) = (count(ITEM), count(ITEM) + count(REMOVED));
    // A search ends only at an empty slot, and CPython keeps two in five empty.
    let is_table = kinds.len() >= SMALL_TABLE
        && kinds.len().is_power_of_two()
        && fill * 5 <= kinds.len() * 3 + 5;
    if !is_set(set) || !is_table || used != items.len() {
        return Ok(());
    }
    // SAFETY: it is a set, and we hold the GIL and run no Python code while we use this reference.
    let inner = unsafe { &mut *set.as_ptr().cast::<Set>() };
    // SAFETY: a set's table has `mask + 1` slots.
    let old = unsafe { slice::from_raw_parts(inner.table, inner.mask + 1) };
    let mut held: Vec<_> = old.iter().copied().filter(|slot| slot.kind() == ITEM).collect();
    held.sort_unstable_by_key(|slot| slot.key);
    let mut order: Vec<_> = (0..used).collect();
    order.sort_unstable_by_key(|&n| items[n].as_ptr());
    if !held.iter().map(|slot| slot.key).eq(order.iter().map(|&n| items[n].as_ptr())) {
        return Ok(());
    }
    let mut ordered = vec![Slot::EMPTY; used];
    for (slot, n) in held.into_iter().zip(order) {
        ordered[n] = slot;
    }

    let small = inner.small_table.as_mut_ptr();
    let table = match kinds.len() {
        SMALL_TABLE => small,
        // SAFETY: we hold the GIL. A set frees its table with `PyMem_Free`.
        size => unsafe { ffi::PyMem_Calloc(size, size_of::<Slot>()) }.cast::<Slot>(),
    };
    if table.is_null() {
        return Err(PyMemoryError::new_err(()));
    }
    let mut ordered = ordered.into_iter();
    for (n, kind) in kinds.iter().enumerate() {
        let slot = match *kind {
            ITEM => ordered.next().unwrap_or(Slot::EMPTY),
            REMOVED => Slot { key: ptr::with_exposed_provenance_mut(removed), hash: -1 },
            _ => Slot::EMPTY,
        };
        // SAFETY: the table has `kinds.len()` slots. Each of the set's references moves to one.
        unsafe { table.add(n).write(slot) };
    }
    if inner.table != small {
        // SAFETY: the set allocated its old table with `PyMem_Malloc`, and is done with it.
        unsafe { ffi::PyMem_Free(inner.table.cast()) };
    }
    (inner.table, inner.mask, inner.fill) = (table, kinds.len() - 1, fill);
    inner.finger = u64::from_le_bytes(*finger) as usize;
    Ok(())
}
