//! A server, and its file of keys.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;
use sandcell_server::{Access, Config, MemoryBound, PoolOptions};

use crate::error::{detached, interruptibly, raise};
use crate::pool::{counts, parse_isolation};

#[pyclass(frozen)]
pub(crate) struct Server(sandcell_server::Server);

#[derive(FromPyObject)]
pub(crate) struct Options {
    listen: String,
    keys: Option<PathBuf>,
    secret: Option<String>,
    tls: Option<(PathBuf, PathBuf)>,
    python: PathBuf,
    preload: Vec<String>,
    isolation: String,
    memory: Option<String>,
    max_sessions: u32,
    idle_seconds: f64,
    cache: PathBuf,
    cache_size: String,
    log: bool,
}

#[pymethods]
impl Server {
    #[new]
    fn new(py: Python<'_>, options: Options, package: PathBuf) -> PyResult<Self> {
        let pool = PoolOptions {
            python: Some(options.python),
            package: Some(package),
            preload: options.preload,
            isolation: parse_isolation(&options.isolation)?,
            memory: options.memory.as_deref().map(MemoryBound::new).transpose().map_err(raise)?,
        };
        let config = Config {
            listen: options.listen,
            access: match (options.keys, options.secret) {
                (Some(path), _) => Access::Keys(sandcell_server::KeyFile::new(path)),
                (None, secret) => secret.map_or(Access::Open, Access::Secret),
            },
            tls: options.tls,
            pool,
            sessions: options.max_sessions,
            idle: Duration::from_secs_f64(options.idle_seconds),
            cache: options.cache,
            cache_size: options.cache_size,
            log: options.log,
        };
        detached(py, || sandcell_server::Server::start(config)).map(Self)
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn sessions(&self) -> usize {
        self.0.sessions()
    }

    fn usage(&self, py: Python<'_>) -> (usize, usize, usize) {
        counts(py.detach(|| self.0.usage()))
    }

    fn take_ended(&self) -> Vec<(u64, String, u128, u128)> {
        let plain = |it: sandcell_server::Ended| {
            let end = it.at.duration_since(UNIX_EPOCH).unwrap_or_default();
            (it.session, it.key, end.saturating_sub(it.time).as_nanos(), end.as_nanos())
        };
        self.0.take_ended().into_iter().map(plain).collect()
    }

    fn drain(&self) {
        self.0.drain();
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyfunction]
pub(crate) fn serve_stdio(py: Python<'_>, python: PathBuf, package: PathBuf) -> PyResult<()> {
    interruptibly(py, |keep_serving| sandcell_server::serve_stdio(python, package, keep_serving))
}

/// A key's name, its most sessions, and its ceilings by name.
type Key = (String, u32, Vec<(&'static str, String)>);

#[pyclass(frozen)]
pub(crate) struct KeyFile(sandcell_server::KeyFile);

#[pymethods]
impl KeyFile {
    #[new]
    fn new(path: PathBuf) -> Self {
        Self(sandcell_server::KeyFile::new(path))
    }

    fn read(&self) -> PyResult<Vec<Key>> {
        let keys = self.0.read().map_err(raise)?;
        Ok(keys.iter().map(|key| (key.name.clone(), key.sessions, key.ceilings())).collect())
    }

    fn create(&self, name: &str, sessions: u32, limits: Vec<(String, String)>) -> PyResult<String> {
        self.0.create(name, sessions, limits).map_err(raise)
    }

    fn revoke(&self, name: &str) -> PyResult<()> {
        self.0.revoke(name).map_err(raise)
    }
}
