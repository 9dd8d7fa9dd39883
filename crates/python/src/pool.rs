//! A pool.

use std::path::PathBuf;

use pyo3::prelude::*;
use sandcell::{Error, Isolation, PoolBuilder, PoolUsage, ServerLocation};

use crate::error::{interruptibly, raise};

#[pyclass(frozen, weakref)]
pub(crate) struct Pool(pub sandcell::Pool);

/// The mode of that name, or `None` for "auto".
pub(crate) fn parse_isolation(name: &str) -> PyResult<Option<Isolation>> {
    (name != "auto").then(|| name.parse()).transpose().map_err(Error::Usage).map_err(raise)
}

fn builder(preload: Vec<String>, isolation: &str, memory: Option<String>) -> PyResult<PoolBuilder> {
    let builder =
        memory.into_iter().fold(sandcell::Pool::builder().preload(preload), PoolBuilder::memory);
    Ok(parse_isolation(isolation)?.into_iter().fold(builder, PoolBuilder::isolation))
}

pub(crate) fn counts(usage: PoolUsage) -> (usize, usize, usize) {
    (usage.spare, usage.in_use, usage.waiting)
}

#[pyfunction]
pub(crate) fn container_engine(py: Python<'_>) -> PyResult<&'static str> {
    interruptibly(py, |keep_waiting| sandcell_remote::running_engine(keep_waiting))
}

#[pyfunction]
pub(crate) fn check_image_name(image: &str) -> PyResult<()> {
    sandcell_remote::check_image_name(image).map_err(raise)
}

/// An async pool starts later, and its caller should hear of a mistake at once.
#[pyfunction]
pub(crate) fn check_pool_options(
    python: Option<PathBuf>,
    url: Option<String>,
    image: Option<String>,
    runtime: Option<String>,
) -> PyResult<()> {
    let builder = python.into_iter().fold(sandcell::Pool::builder(), PoolBuilder::python);
    let builder = url.into_iter().fold(builder, |builder, url| builder.server(url, None));
    let builder = image.into_iter().fold(builder, PoolBuilder::image);
    runtime.into_iter().fold(builder, PoolBuilder::runtime).check().map_err(raise)
}

#[pymethods]
impl Pool {
    #[new]
    fn new(
        py: Python<'_>,
        python: PathBuf,
        package: PathBuf,
        preload: Vec<String>,
        isolation: &str,
        memory: Option<String>,
    ) -> PyResult<Self> {
        let builder = builder(preload, isolation, memory)?.python(python).package(package);
        interruptibly(py, |keep_waiting| builder.start_while(keep_waiting)).map(Self)
    }

    #[staticmethod]
    fn remote(
        py: Python<'_>,
        url: String,
        api_key: Option<String>,
        preload: Vec<String>,
        isolation: &str,
        memory: Option<String>,
    ) -> PyResult<Self> {
        let builder = builder(preload, isolation, memory)?.server(url, api_key);
        interruptibly(py, |keep_waiting| builder.start_while(keep_waiting)).map(Self)
    }

    #[staticmethod]
    fn in_container(
        py: Python<'_>,
        image: String,
        runtime: Option<String>,
        preload: Vec<String>,
        isolation: &str,
        memory: Option<String>,
    ) -> PyResult<Self> {
        let builder = builder(preload, isolation, memory)?.image(image);
        let builder = runtime.into_iter().fold(builder, PoolBuilder::runtime);
        interruptibly(py, |keep_waiting| builder.start_while(keep_waiting)).map(Self)
    }

    #[staticmethod]
    fn located(locate: Py<PyAny>, preload: Vec<String>, isolation: &str) -> PyResult<Self> {
        let locate = move || {
            let found = Python::attach(|py| locate.call0(py)?.extract(py));
            let (url, api_key, ticket) = found.map_err(crate::error::carry)?;
            Ok(ServerLocation { url, api_key, ticket: Box::new(Ticket(Some(ticket))) })
        };
        builder(preload, isolation, None)?.located(locate).start().map(Self).map_err(raise)
    }

    fn isolation(&self, py: Python<'_>) -> PyResult<&'static str> {
        interruptibly(py, |keep_waiting| self.0.capabilities(keep_waiting))
            .map(|it| it.isolation.name())
    }

    fn protections(&self, py: Python<'_>) -> PyResult<(i32, bool)> {
        let capabilities = interruptibly(py, |keep_waiting| self.0.capabilities(keep_waiting))?;
        Ok((capabilities.landlock_version, capabilities.gate))
    }

    fn usage(&self, py: Python<'_>) -> (usize, usize, usize) {
        counts(py.detach(|| self.0.usage()))
    }

    fn drop_warm_cell(&self, py: Python<'_>) -> bool {
        py.detach(|| self.0.drop_warm_cell())
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// Dropped without the GIL, an object would live until some thread next came through here.
struct Ticket(Option<Py<PyAny>>);

impl Drop for Ticket {
    fn drop(&mut self) {
        Python::try_attach(|_| drop(self.0.take()));
    }
}
