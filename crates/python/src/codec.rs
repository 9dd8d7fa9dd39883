//! Python objects to tokens and back. Types without a token go through `sandcell._values`.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use pyo3::IntoPyObjectExt;
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    IntoPyDict, PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyMemoryView, PySet,
    PyString, PyTuple,
};
use sandcell_protocol::{Error, Kind, MAX_DEPTH, Reader, Token, Writer};

pyo3::create_exception!(sandcell, TooLarge, PyValueError, "A value is past `Limits.value`.");

/// How many keys are hashed between two looks at the clock.
const BATCH: usize = 128;

struct Hooks {
    lower: Py<PyAny>,
    lower_final: Py<PyAny>,
    lift: Py<PyAny>,
}

static HOOKS: PyOnceLock<Hooks> = PyOnceLock::new();
/// A cell loads the package under a name of its own.
pub(crate) static PACKAGE: OnceLock<&str> = OnceLock::new();

/// Imported at the first value that needs them, which a short-lived host may never meet.
fn hooks(py: Python<'_>) -> PyResult<&Hooks> {
    HOOKS.get_or_try_init(py, || {
        let module = py.import(format!("{}._values", PACKAGE.get().unwrap_or(&"sandcell")))?;
        let hook = |name| module.getattr(name).map(Bound::unbind);
        Ok(Hooks { lower: hook("lower")?, lower_final: hook("lower_final")?, lift: hook("lift")? })
    })
}

/// Raises what sending `value` to a cell would.
#[pyfunction]
pub(crate) fn check_value(value: &Bound<'_, PyAny>, limit: u64) -> PyResult<()> {
    Ok(encode(value, limit).map(drop)?)
}

/// A script's last value, ready to be sent.
#[pyclass]
pub(crate) struct Encoded(pub Vec<u8>);

#[pymethods]
impl Encoded {
    #[new]
    fn new(value: &Bound<'_, PyAny>, limit: u64) -> PyResult<Self> {
        Ok(Self(encode_with(value, limit, |hooks| &hooks.lower_final)?))
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

pub(crate) enum Failure {
    Limit(Error),
    Python(PyErr),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Limit(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Limit(Error::TooLarge) => TooLarge::new_err("the value is past Limits.value"),
            Failure::Limit(error) => PyValueError::new_err(error.to_string()),
            Failure::Python(error) => error,
        }
    }
}

pub(crate) fn encode(value: &Bound<'_, PyAny>, limit: u64) -> Result<Vec<u8>, Failure> {
    encode_with(value, limit, |hooks| &hooks.lower)
}

fn encode_with(value: &Bound<'_, PyAny>, limit: u64, lower: Lower) -> Result<Vec<u8>, Failure> {
    let mut encoder = Encoder { writer: Writer::new(limit), lower };
    encoder.value(value, 0, false)?;
    Ok(encoder.writer.finish())
}

type Lower = fn(&Hooks) -> &Py<PyAny>;

struct Encoder {
    writer: Writer,
    lower: Lower,
}

impl Encoder {
    /// A `key` must arrive hashable, so a frozen dataclass there becomes a tuple, not a dict.
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize, key: bool) -> Result<(), Failure> {
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep.into());
        }
        if let Ok(text) = value.cast_exact::<PyString>() {
            if let Ok(text) = text.to_str() {
                return self.put(Token::Str(text.as_bytes()));
            }
            let bytes = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
            self.put(Token::Str(bytes.extract().map_err(PyErr::from)?))
        } else if value.is_exact_instance_of::<PyInt>() {
            if let Ok(number) = value.extract() {
                return self.put(Token::Int(number));
            }
            let length = value.call_method0("bit_length")?.extract::<usize>()? / 8 + 1;
            let bytes =
                value.call_method("to_bytes", (length, "little"), Some(&signed(value.py())?))?;
            self.put(Token::BigInt(bytes.extract().map_err(PyErr::from)?))
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            self.put(Token::Float(number.value()))
        } else if value.is_none() {
            self.put(Token::None)
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.put(Token::Bool(flag.is_true()))
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            if key {
                return self.value(&dict.values(), depth, key);
            }
            let length = dict.len();
            self.put(Token::Dict(length))?;
            // Lowering an item runs Python code, and PyO3 panics at a dict that has changed.
            let mut sent = 0;
            for (key, value) in dict.iter().take(length) {
                self.value(&key, depth + 1, true)?;
                self.value(&value, depth + 1, false)?;
                if dict.len() != length {
                    break;
                }
                sent += 1;
            }
            let changed = || PyRuntimeError::new_err("a dict changed while it was being sent");
            if sent == length { Ok(()) } else { Err(changed().into()) }
        } else if let Ok(list) = value.cast_exact::<PyList>() {
            // A copy, since lowering an item runs Python code that could change the length.
            self.items(if key { Token::Tuple } else { Token::List }, &list.to_tuple(), depth, key)
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
            self.items(Token::Tuple, tuple, depth, key)
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            self.put(Token::Bytes(bytes.as_bytes()))
        } else if value.is_exact_instance_of::<PySet>()
            || value.is_exact_instance_of::<PyFrozenSet>()
        {
            let frozen = key || value.is_exact_instance_of::<PyFrozenSet>();
            let items = value.py().get_type::<PyTuple>().call1((value,))?;
            let items = items.cast().map_err(PyErr::from)?;
            self.items(if frozen { Token::FrozenSet } else { Token::Set }, items, depth, true)
        } else if value.is_exact_instance_of::<PyMemoryView>() {
            let buffer = PyBuffer::<u8>::get(value)?;
            Ok(buffer.copy_to_slice(value.py(), self.writer.put_blank(buffer.item_count())?)?)
        } else {
            let lowered = (self.lower)(hooks(value.py())?).bind(value.py()).call1((value,))?;
            let (kind, payload): (Option<String>, Bound<'_, PyAny>) = lowered.extract()?;
            if let Some(kind) = &kind {
                self.put(Token::Tagged(Kind::named(kind).ok_or(Error::Malformed)?))?;
            }
            self.value(&payload, depth + 1, key && kind.is_none())
        }
    }

    fn items(
        &mut self,
        token: fn(usize) -> Token<'static>,
        items: &Bound<'_, PyTuple>,
        depth: usize,
        key: bool,
    ) -> Result<(), Failure> {
        self.put(token(items.len()))?;
        items.iter_borrowed().try_for_each(|item| self.value(&item, depth + 1, key))
    }

    #[inline(always)]
    fn put(&mut self, token: Token<'_>) -> Result<(), Failure> {
        Ok(self.writer.put(token)?)
    }
}

fn signed(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    [("signed", true)].into_py_dict(py)
}

/// Builds the object. Bytes from a cell must have passed [`sandcell_protocol::measure`].
pub(crate) fn decode<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    Decoder { py, reader: Reader::new(bytes), keys: Vec::new(), overrun: Duration::ZERO }.value()
}

struct Decoder<'py, 'a> {
    py: Python<'py>,
    reader: Reader<'a>,
    /// Rows repeat their keys, so recent ones are shared rather than built and hashed again.
    keys: Vec<Option<(&'a [u8], Bound<'py, PyAny>)>>,
    /// The time spent hashing beyond what honest keys need.
    overrun: Duration,
}

impl<'py, 'a> Decoder<'py, 'a> {
    #[inline(always)]
    fn take(&mut self) -> PyResult<Token<'a>> {
        Ok(self.reader.take().map_err(Failure::Limit)?)
    }

    fn value(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let token = self.take()?;
        self.build(token)
    }

    fn values(&mut self, count: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        (0..count).map(|_| self.value()).collect()
    }

    fn key(&mut self) -> PyResult<Bound<'py, PyAny>> {
        const SLOTS: usize = 64;
        let token = self.take()?;
        let Token::Str(text @ [first, .., last]) = token else { return self.build(token) };
        let [first, middle, last] = [*first, text[text.len() / 2], *last].map(usize::from);
        let slot = (text.len() * 29 + first * 11 + middle * 5 + last) % SLOTS;
        if self.keys.is_empty() {
            self.keys.resize(SLOTS, None);
        }
        match &self.keys[slot] {
            Some((known, key)) if *known == text => Ok(key.clone()),
            _ => {
                let key = self.build(token)?;
                self.keys[slot] = Some((text, key.clone()));
                Ok(key)
            }
        }
    }

    fn build(&mut self, token: Token<'a>) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        match token {
            Token::None => Ok(py.None().into_bound(py)),
            Token::Bool(flag) => flag.into_bound_py_any(py),
            Token::Int(number) => number.into_bound_py_any(py),
            Token::BigInt(bytes) => py.get_type::<PyInt>().call_method(
                "from_bytes",
                (bytes, "little"),
                Some(&signed(py)?),
            ),
            Token::Float(number) => number.into_bound_py_any(py),
            Token::Str(bytes) => {
                PyString::from_bytes(py, bytes).map(Bound::into_any).or_else(|_| {
                    PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogatepass"))
                })
            }
            Token::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            Token::List(count) => Ok(PyList::new(py, self.values(count)?)?.into_any()),
            Token::Tuple(count) => Ok(PyTuple::new(py, self.values(count)?)?.into_any()),
            Token::Set(count) | Token::FrozenSet(count) => {
                let (set, items) = (PySet::empty(py)?, self.values(count)?);
                self.hash_all(&items, |item| set.add(item))?;
                let frozen = matches!(token, Token::FrozenSet(_));
                if frozen { py.get_type::<PyFrozenSet>().call1((set,)) } else { Ok(set.into_any()) }
            }
            // Too few keys to be timed, so they need not be gathered first.
            Token::Dict(count @ ..=BATCH) => {
                let dict = PyDict::new(py);
                for _ in 0..count {
                    let key = self.key()?;
                    dict.set_item(&key, &self.value()?)?;
                }
                Ok(dict.into_any())
            }
            Token::Dict(count) => {
                let entries = (0..count).map(|_| Ok((self.key()?, self.value()?)));
                let (dict, entries) = (PyDict::new(py), entries.collect::<PyResult<Vec<_>>>()?);
                self.hash_all(&entries, |(key, value)| dict.set_item(key, value))?;
                Ok(dict.into_any())
            }
            Token::Tagged(kind) => hooks(py)?.lift.bind(py).call1((kind.name(), self.value()?)),
        }
    }

    /// Python's hash of a number is predictable, so keys can be chosen to collide and make this
    /// quadratic. Such a value is refused by the time that it takes.
    fn hash_all<T>(&mut self, items: &[T], insert: impl Fn(&T) -> PyResult<()>) -> PyResult<()> {
        const HONEST: Duration = Duration::from_micros(250);
        // One slow batch may be a table that grew, or a host that was not scheduled.
        const MOST_PER_BATCH: Duration = Duration::from_millis(20);
        if items.len() <= BATCH {
            return items.iter().try_for_each(insert);
        }
        for batch in items.chunks(BATCH) {
            let start = Instant::now();
            batch.iter().try_for_each(&insert)?;
            self.overrun =
                (self.overrun + start.elapsed().min(MOST_PER_BATCH)).saturating_sub(HONEST);
            if self.overrun > Duration::from_millis(500) {
                return Err(PyValueError::new_err(
                    "too many keys of a dict or set have colliding hashes",
                ));
            }
        }
        Ok(())
    }
}
