//! Recognises a variable that is only lists, dicts, tuples, text and numbers, as tools return them.
//!
//! `pickle` can write such a variable without asking Python about each object, which takes longer
//! than the pickling itself.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PySet, PyString, PyTuple};

/// A shorter text is stored again with each variable that has it.
pub(crate) const LONG_TEXT: usize = 1024;
/// Deeper data is left to the general pickler, so that this needs little stack.
const DEEPEST: usize = 64;
/// Those of the container that holds an object, and of the walk itself.
const UNSHARED_REFERENCES: isize = 2;

/// Gives the objects in `value` that other variables may hold too, each by a number.
///
/// Gives `None` if the value is not plain data, if it holds an object whose id is in `stored`, or if
/// it has more than `most` objects and characters. With `most`, an integer must fit in 64 bits.
#[pyfunction]
#[pyo3(signature = (value, stored, most = None))]
pub(crate) fn shared_in_plain_data<'py>(
    value: &Bound<'py, PyAny>,
    stored: &Bound<'py, PyDict>,
    most: Option<usize>,
) -> PyResult<Option<Bound<'py, PyDict>>> {
    let (shared, seen) = (PyDict::new(value.py()), PySet::empty(value.py())?);
    let mut walk = Walk { stored, shared, seen, count: 0, room: most };
    Ok(walk.visit(value, 0)?.then_some(walk.shared))
}

/// What grows with the data is kept in Python's objects, whose allocation may fail harmlessly.
struct Walk<'a, 'py> {
    stored: &'a Bound<'py, PyDict>,
    shared: Bound<'py, PyDict>,
    /// The ids of the objects in `shared`.
    seen: Bound<'py, PySet>,
    count: usize,
    room: Option<usize>,
}

impl<'py> Walk<'_, 'py> {
    /// Returns whether the object is plain data.
    fn visit(&mut self, thing: &Bound<'py, PyAny>, depth: usize) -> PyResult<bool> {
        let is_text =
            thing.is_exact_instance_of::<PyString>() || thing.is_exact_instance_of::<PyBytes>();
        let length = if is_text { thing.len()? } else { 0 };
        if let Some(room) = &mut self.room {
            let is_long = thing.is_exact_instance_of::<PyInt>() && thing.extract::<i64>().is_err();
            if is_long || *room <= length {
                return Ok(false);
            }
            *room -= 1 + length;
        }
        if if is_text { length < LONG_TEXT } else { has_no_identity(thing) } {
            return Ok(true);
        }

        self.count += 1;
        if depth == 0 || reference_count(thing) > UNSHARED_REFERENCES {
            let id = thing.as_ptr().addr();
            if self.seen.contains(id)? {
                return Ok(true);
            }
            if self.stored.contains(id)? {
                return Ok(false);
            }
            self.seen.add(id)?;
            self.shared.set_item(self.count - 1, thing)?;
        }

        if is_text || depth == DEEPEST {
            Ok(is_text)
        } else if let Ok(list) = thing.cast_exact::<PyList>() {
            self.visit_all(list, depth)
        } else if let Ok(tuple) = thing.cast_exact::<PyTuple>() {
            self.visit_all(tuple, depth)
        } else if let Ok(dict) = thing.cast_exact::<PyDict>() {
            self.visit_all(dict.iter().flat_map(|(key, value)| [key, value]), depth)
        } else {
            Ok(false)
        }
    }

    fn visit_all(
        &mut self,
        items: impl IntoIterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> PyResult<bool> {
        for item in items {
            if !self.visit(&item, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn has_no_identity(thing: &Bound<'_, PyAny>) -> bool {
    thing.is_exact_instance_of::<PyInt>()
        || thing.is_exact_instance_of::<PyFloat>()
        || thing.is_exact_instance_of::<PyBool>()
        || thing.is_none()
        || thing.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.is_empty())
}

#[expect(unsafe_code, reason = "PyO3 has no safe way to read a count of references")]
fn reference_count(thing: &Bound<'_, PyAny>) -> isize {
    // SAFETY: `thing` keeps the object alive, and proves that this thread holds the GIL.
    unsafe { pyo3::ffi::Py_REFCNT(thing.as_ptr()) }
}
