//! Core errors as the exceptions of `sandcell._base.errors`.

use pyo3::prelude::*;
use sandcell::Error;

pyo3::import_exception!(sandcell._base.errors, ConversationBusy);
pyo3::import_exception!(sandcell._base.errors, IsolationError);
pyo3::import_exception!(sandcell._base.errors, PolicyError);
pyo3::import_exception!(sandcell._base.errors, PoolFull);
pyo3::import_exception!(sandcell._base.errors, ServerError);
pyo3::import_exception!(sandcell._base.errors, StoreError);
pyo3::import_exception!(sandcell._base.errors, TemplateError);
pyo3::import_exception!(sandcell._base.errors, UsageError);

mod base {
    pyo3::import_exception!(sandcell._base.errors, Error);
}

pub(crate) fn import_classes(py: Python<'_>) {
    py.get_type::<ConversationBusy>();
    py.get_type::<IsolationError>();
    py.get_type::<PolicyError>();
    py.get_type::<PoolFull>();
    py.get_type::<ServerError>();
    py.get_type::<StoreError>();
    py.get_type::<TemplateError>();
    py.get_type::<UsageError>();
    py.get_type::<base::Error>();
}

/// An exception on its way through the core, which [`raise`] raises as itself.
pub(crate) fn carry(error: PyErr) -> Error {
    Error::System { step: "call Python", source: std::io::Error::other(error) }
}

pub(crate) fn raise(error: Error) -> PyErr {
    match error {
        Error::Policy(message) => PolicyError::new_err(message),
        Error::Isolation(message) => IsolationError::new_err(message),
        Error::Template(message) => TemplateError::new_err(message),
        Error::Store(message) => StoreError::new_err(message),
        Error::Usage(message) => UsageError::new_err(message),
        Error::Full(message) => PoolFull::new_err(message),
        Error::Busy(message) => ConversationBusy::new_err(message),
        Error::Server(message) => ServerError::new_err(message),
        Error::System { source, .. } if source.get_ref().is_some_and(|it| it.is::<PyErr>()) => {
            source.into()
        }
        other => base::Error::new_err(other.to_string()),
    }
}

/// Does work that may block without the GIL, and raises its error.
pub(crate) fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> sandcell::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

/// Does `work` on `size` bytes. Taking the GIL back can take milliseconds, so short work keeps it.
pub(crate) fn detached_if_large<T: Send>(
    py: Python<'_>,
    size: usize,
    work: impl FnOnce() -> T + Send,
) -> T {
    if size < 1 << 20 { work() } else { py.detach(work) }
}

/// Waits without the GIL, but lets Python's signal handlers run, so that Ctrl-C ends the wait.
pub(crate) fn interruptibly<T: Send>(
    py: Python<'_>,
    wait: impl FnOnce(&mut (dyn FnMut() -> bool + Send)) -> sandcell::Result<T> + Send,
) -> PyResult<T> {
    let mut signalled = Ok(());
    let result = py.detach(|| {
        wait(&mut || {
            // A handler's exception is raised once, and a caller may ask again.
            if signalled.is_ok() {
                // A daemon thread may still be waiting after the interpreter has shut down.
                signalled = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            }
            signalled.is_ok()
        })
    });
    signalled?;
    result.map_err(raise)
}
