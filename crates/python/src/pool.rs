//! A pool.

use std::path::PathBuf;

use pyo3::prelude::*;
use sandcell::Isolation;

use crate::error::{patiently, raise};

#[pyclass(frozen, weakref)]
pub(crate) struct Pool(pub sandcell::Pool);

#[pymethods]
impl Pool {
    #[new]
    fn new(
        py: Python<'_>,
        python: PathBuf,
        package: PathBuf,
        preload: Vec<String>,
        isolation: &str,
        single_use: bool,
    ) -> PyResult<Self> {
        let builder = sandcell::Pool::builder().python(python).package(package).preload(preload);
        let builder = match isolation {
            "auto" => builder,
            name => builder.isolation(
                name.parse::<Isolation>().map_err(|why| raise(sandcell::Error::Usage(why)))?,
            ),
        };
        patiently(py, |patience| builder.single_use(single_use).start_while(patience)).map(Self)
    }

    fn isolation(&self) -> &'static str {
        self.0.isolation().name()
    }

    fn protections(&self, py: Python<'_>) -> PyResult<(i32, bool)> {
        py.detach(|| self.0.protections()).map_err(raise)
    }

    fn usage(&self, py: Python<'_>) -> (usize, usize, usize) {
        py.detach(|| self.0.usage())
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}
