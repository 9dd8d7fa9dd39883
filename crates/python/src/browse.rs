//! The queries behind `sandcell ui`. Their records arrive in Python as dicts.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use sandcell_store::{Field, Record, Search};

use crate::error::detached;
use crate::store::Store;

type Answer<'py> = PyResult<Bound<'py, PyDict>>;

#[pyclass(frozen)]
pub(crate) struct Views(sandcell_store::Store);

#[pymethods]
impl Views {
    #[new]
    fn new(store: &Store) -> Self {
        Self(store.0.clone())
    }

    fn pulse<'py>(&self, py: Python<'py>) -> Answer<'py> {
        answer(py, || self.0.pulse())
    }

    fn history<'py>(
        &self,
        py: Python<'py>,
        words: &str,
        outcome: Option<&str>,
        tool: Option<&str>,
        before: Option<i64>,
    ) -> Answer<'py> {
        answer(py, || self.0.history(&Search { words, outcome, tool, before }))
    }

    fn tools_called<'py>(&self, py: Python<'py>) -> Answer<'py> {
        answer(py, || self.0.tools_called())
    }

    fn timeline<'py>(&self, py: Python<'py>, is_task: bool, prefix: &str) -> Answer<'py> {
        answer(py, || self.0.timeline(is_task, prefix))
    }

    fn run_alone<'py>(&self, py: Python<'py>, prefix: &str) -> Answer<'py> {
        answer(py, || self.0.run_alone(prefix))
    }

    fn call_at<'py>(&self, py: Python<'py>, run: &str, position: i64) -> Answer<'py> {
        answer(py, || self.0.call_at(run, position))
    }

    fn file_at<'py>(&self, py: Python<'py>, is_figure: bool, run: &str, at: i64) -> Answer<'py> {
        answer(py, || self.0.file_at(is_figure, run, at))
    }

    fn queue<'py>(&self, py: Python<'py>, waiting: bool, key: Option<i64>) -> Answer<'py> {
        answer(py, || self.0.queue(waiting, key))
    }

    fn case<'py>(&self, py: Python<'py>, prefix: &str) -> Answer<'py> {
        answer(py, || self.0.case(prefix))
    }

    fn trail<'py>(&self, py: Python<'py>, words: &str, key: Option<i64>) -> Answer<'py> {
        answer(py, || self.0.trail(words, key))
    }

    /// Each row also has the arguments that its rule has `bounded`.
    fn batch<'py>(&self, py: Python<'py>, is_task: bool, prefix: &str, after: i64) -> Answer<'py> {
        let batch = answer(py, || self.0.batch(is_task, prefix, after))?;
        for row in batch.as_any().get_item("rows")?.extract::<Vec<Bound<'py, PyAny>>>()? {
            let rule: Option<String> = row.get_item("rule")?.extract()?;
            row.set_item("bounded", sandcell::Rule::bounded_in(&rule.unwrap_or_default()))?;
        }
        Ok(batch)
    }
}

fn answer(py: Python<'_>, query: impl FnOnce() -> sandcell::Result<Record> + Send) -> Answer<'_> {
    dict(py, detached(py, query)?)
}

fn dict(py: Python<'_>, record: Record) -> Answer<'_> {
    let fields = PyDict::new(py);
    for (name, field) in record {
        let name = PyString::intern(py, &name);
        match field {
            Field::Null => fields.set_item(name, py.None()),
            Field::Integer(number) => fields.set_item(name, number),
            Field::Text(text) => fields.set_item(name, text),
            Field::Blob(bytes) => fields.set_item(name, bytes),
            Field::Records(records) => {
                let dicts = records.into_iter().map(|record| dict(py, record));
                fields.set_item(name, dicts.collect::<PyResult<Vec<_>>>()?)
            }
        }?;
    }
    Ok(fields)
}
