//! Sends the calls of a function that is written in C to a handler, for the replay of a run.
//!
//! It changes the pointer inside the function, and not the name that leads to it. So it also covers
//! callers in C, and references that were taken earlier, as by `default_factory=datetime.now`. Once
//! it is switched off, the function costs what it did before.

#![expect(unsafe_code, reason = "it replaces pointers to functions inside CPython's objects")]

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCFunction, PyDict, PyTuple, PyType};

type Object = *mut ffi::PyObject;

const MAX_REDIRECTIONS: usize = 32;
const WITH_KEYWORDS: c_int = ffi::METH_VARARGS | ffi::METH_KEYWORDS;
const FAST_WITH_KEYWORDS: c_int = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;
/// The places of `tp_hash` and `tp_new` in a `PyTypeObject`, in words.
const TP_HASH: usize = 15;
const TP_NEW: usize = 39;

/// Each handler, with the flags that say how its function takes arguments.
static HANDLERS: [OnceLock<(Py<PyAny>, c_int)>; MAX_REDIRECTIONS] =
    [const { OnceLock::new() }; MAX_REDIRECTIONS];
static USED: AtomicUsize = AtomicUsize::new(0);

/// The start of CPython's `PyCFunctionObject`.
#[repr(C)]
struct Builtin {
    head: ffi::PyObject,
    definition: *mut Definition,
}

/// CPython's `PyMethodDef`, with addresses for its pointers.
#[repr(C)]
#[derive(Clone, Copy)]
struct Definition {
    name: usize,
    function: usize,
    flags: c_int,
    doc: usize,
}

#[pyclass(frozen)]
pub(crate) struct Redirection {
    /// The address of the pointer that is replaced.
    place: usize,
    replacement: usize,
    original: &'static Definition,
}

#[pymethods]
impl Redirection {
    /// `target` is a built-in function or method, or a class, whose constructor is then meant.
    /// `handler` gets the function's module, instance or class, and then its arguments.
    #[new]
    fn new(target: &Bound<'_, PyAny>, handler: Py<PyAny>) -> PyResult<Self> {
        let unfit = || PyTypeError::new_err(format!("cannot redirect {target}"));
        let (place, mut original) = locate(target).ok_or_else(unfit)?;
        original.flags &= !(ffi::METH_CLASS | ffi::METH_COEXIST);
        let number = USED.fetch_add(1, Ordering::Relaxed);
        let replacement = entry_point(number, original.flags).ok_or_else(unfit)?;
        HANDLERS[number].get_or_init(|| (handler, original.flags));
        // A redirection lasts as long as the process, and so does what it points into.
        std::mem::forget(target.clone());
        Ok(Self { place, replacement, original: Box::leak(Box::new(original)) })
    }

    fn switch(&self, _py: Python<'_>, on: bool) {
        let function = if on { self.replacement } else { self.original.function };
        // SAFETY: the place is in a live definition or class, which is read only under the GIL, and
        // both functions take their arguments in the same way.
        unsafe { ptr::with_exposed_provenance_mut::<usize>(self.place).write(function) };
    }

    /// The function as it was, for an `owner` that the handler could have been given.
    fn original<'py>(&self, owner: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let definition = ptr::from_ref(self.original).cast_mut().cast();
        // SAFETY: the definition is valid for ever, and CPython only reads it.
        unsafe {
            let function = ffi::PyCFunction_NewEx(definition, owner.as_ptr(), ptr::null_mut());
            Bound::from_owned_ptr_or_err(owner.py(), function)
        }
    }
}

/// The address of the pointer to `target`'s function, and a definition that calls that function.
fn locate(target: &Bound<'_, PyAny>) -> Option<(usize, Definition)> {
    if target.is_instance_of::<PyCFunction>() {
        // SAFETY: every built-in function starts as `Builtin` does, and has a definition.
        let definition = unsafe { &mut *(*target.as_ptr().cast::<Builtin>()).definition };
        return Some(((&raw mut definition.function).expose_provenance(), *definition));
    }
    let class = target.cast::<PyType>().ok()?.as_type_ptr();
    // SAFETY: a class is longer than `TP_NEW` words, and every class may be asked for a slot.
    let (place, found, function) = unsafe {
        let place = class.cast::<*mut c_void>().add(TP_NEW);
        (place, *place, ffi::PyType_GetSlot(class, ffi::Py_tp_new))
    };
    let definition = Definition {
        name: c"__new__".as_ptr().expose_provenance(),
        function: function.expose_provenance(),
        flags: WITH_KEYWORDS,
        doc: 0,
    };
    (found == function && !function.is_null()).then_some((place.expose_provenance(), definition))
}

/// The address of a function that calls handler `number`. C has no closures, so each has its own.
fn entry_point(number: usize, flags: c_int) -> Option<usize> {
    macro_rules! choose {
        ($($n:literal)*) => {
            match (number, flags) {
                $(
                    ($n, ffi::METH_NOARGS | ffi::METH_O | ffi::METH_VARARGS) => plain::<$n> as *const (),
                    ($n, WITH_KEYWORDS) => with_keywords::<$n> as *const (),
                    ($n, ffi::METH_FASTCALL) => fast::<$n> as *const (),
                    ($n, FAST_WITH_KEYWORDS) => fast_with_keywords::<$n> as *const (),
                )*
                _ => return None,
            }
        };
    }
    let function = choose!(
        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
    );
    Some(function.expose_provenance())
}

extern "C" fn plain<const N: usize>(owner: Object, given: Object) -> Object {
    forward(N, owner, Arguments::Packed(given, ptr::null_mut()))
}

extern "C" fn with_keywords<const N: usize>(owner: Object, given: Object, named: Object) -> Object {
    forward(N, owner, Arguments::Packed(given, named))
}

extern "C" fn fast<const N: usize>(owner: Object, given: *const Object, count: usize) -> Object {
    forward(N, owner, Arguments::Array(given, count, ptr::null_mut()))
}

extern "C" fn fast_with_keywords<const N: usize>(
    owner: Object,
    given: *const Object,
    count: usize,
    names: Object,
) -> Object {
    forward(N, owner, Arguments::Array(given, count, names))
}

enum Arguments {
    /// Nothing, one object or a tuple, as the flags say, and perhaps a dict.
    Packed(Object, Object),
    /// This many positional arguments, and after them one for each name in the tuple, if any.
    Array(*const Object, usize, Object),
}

fn forward(number: usize, owner: Object, arguments: Arguments) -> Object {
    Python::attach(|py| {
        call_handler(py, number, owner, arguments).map(Bound::into_ptr).unwrap_or_else(|error| {
            error.restore(py);
            ptr::null_mut()
        })
    })
}

fn call_handler(
    py: Python<'_>,
    number: usize,
    owner: Object,
    arguments: Arguments,
) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: CPython passes only null, or objects that live until the call returns.
    let borrow = |object| unsafe { Bound::from_borrowed_ptr_or_opt(py, object) };
    let (handler, flags) = HANDLERS[number].wait();
    let mut positional = vec![borrow(owner).unwrap_or_else(|| py.None().into_bound(py))];
    let named = match arguments {
        Arguments::Packed(given, named) => {
            match borrow(given) {
                Some(tuple) if flags & ffi::METH_VARARGS != 0 => {
                    positional.extend(tuple.cast::<PyTuple>()?);
                }
                single => positional.extend(single),
            }
            borrow(named).map(Bound::cast_into::<PyDict>).transpose()?
        }
        Arguments::Array(given, count, names) => {
            let names = borrow(names).map(Bound::cast_into::<PyTuple>).transpose()?;
            let all = match count + names.as_ref().map_or(0, |it| it.len()) {
                0 => &[],
                // SAFETY: by CPython's convention the array has this many objects.
                total => unsafe { slice::from_raw_parts(given, total) },
            };
            positional.extend(all[..count].iter().copied().filter_map(borrow));
            let named = PyDict::new(py);
            for (name, value) in names.into_iter().flatten().zip(&all[count..]) {
                named.set_item(name, borrow(*value))?;
            }
            Some(named)
        }
    };
    handler.bind(py).call(PyTuple::new(py, positional)?, named.as_ref())
}

/// Makes `hash(None)` the constant that it is from Python 3.12. No table may hold `None` yet.
#[pyfunction]
pub(crate) fn fix_hash_of_none(py: Python<'_>) {
    extern "C" fn hash(_none: Object) -> isize {
        0xFCA8_6420
    }
    let class = py.None().bind(py).get_type().as_type_ptr();
    // SAFETY: a class is longer than `TP_HASH` words, and is read only under the GIL. That word is
    // replaced only if it is the class's hash function, by another of the same signature.
    unsafe {
        let place = class.cast::<*mut c_void>().add(TP_HASH);
        if *place == ffi::PyType_GetSlot(class, ffi::Py_tp_hash) {
            place.write(hash as *mut c_void);
        }
    }
}
