//! The command that starts a keeper, with none of the host's environment in it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sandcell_backend::{Error, Result};

/// The host's variables that an interpreter needs to start, or to tell the time as the host does.
const INHERITED: [&str; 2] = ["LD_LIBRARY_PATH", "TZ"];

const SETTINGS: [(&str, &str); 9] = [
    ("LANG", "C.UTF-8"),
    ("USER", "sandcell"),
    // A paused run is replayed in another interpreter, where its sets must keep their order.
    ("PYTHONHASHSEED", "1"),
    // A template with threads cannot be forked, and these libraries start them on import.
    ("OPENBLAS_NUM_THREADS", "1"),
    ("OMP_NUM_THREADS", "1"),
    ("MKL_NUM_THREADS", "1"),
    ("NUMEXPR_NUM_THREADS", "1"),
    ("JE_ARROW_MALLOC_CONF", "background_thread:false"),
    // Arrow's own allocator holds on to what is freed, which would count as memory in use.
    ("ARROW_DEFAULT_MEMORY_POOL", "system"),
];

/// A script that prints the interpreter's path and its `sandcell` package's. It runs with the
/// host's environment, so that a launcher such as pyenv's picks the same interpreter as it does for
/// the user.
const LOCATE: &str = "\
import importlib.util, os, sys
if sys.implementation.name != 'cpython' or sys.version_info < (3, 11):
    sys.exit('it is ' + sys.version.split()[0] + ', and sandcell needs CPython 3.11 or later')
spec = importlib.util.find_spec('sandcell')
package = os.path.dirname(spec.origin) if spec and spec.origin else ''
sys.stdout.buffer.write(os.fsencode(sys.executable + chr(0) + package))";

#[derive(Debug, Clone)]
pub(crate) struct Interpreter {
    executable: PathBuf,
    package: PathBuf,
    pub preload: Vec<String>,
}

impl Interpreter {
    pub(crate) fn find(
        python: Option<PathBuf>,
        package: Option<PathBuf>,
        preload: Vec<String>,
    ) -> Result<Self> {
        let python = python.unwrap_or_else(|| "python3".into());
        let is_host = |host: PathBuf| python.canonicalize().is_ok_and(|python| python == host);
        let (executable, found) = match package {
            Some(_) if python.is_absolute() && env::current_exe().is_ok_and(is_host) => {
                (python, None)
            }
            _ => locate(&python)?,
        };
        let package = package.or(found).ok_or_else(|| {
            let python = executable.display();
            Error::Template(format!(
                "{python} does not have the sandcell package, which holds the code that runs in \
                 cells; install it there, or choose another interpreter"
            ))
        })?;
        Ok(Self { executable, package, preload })
    }

    pub(crate) fn command(&self, scratch: &Path) -> Command {
        let folder = |path: &Path| OsString::from(path.parent().unwrap_or(path));
        let mut path = folder(&self.executable);
        path.push(":/usr/local/bin:/usr/bin:/bin");
        let user_packages =
            env::var_os("PYTHONUSERBASE").or_else(|| Some(env::home_dir()?.join(".local").into()));
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));

        let mut command = Command::new(&self.executable);
        command
            .args(["-P", "-u", "-X", "utf8"])
            .arg(self.package.join("_guest/boot.py"))
            .args(&self.preload)
            .current_dir(scratch)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs(SETTINGS)
            .envs(user_packages.map(|base| ("PYTHONUSERBASE", base)))
            .envs([("HOME", scratch), ("TMPDIR", scratch)])
            .env("PATH", path)
            // The template takes this out of the environment before it makes any cell.
            .envs(cache.map(|cache| ("SANDCELL_CACHE", cache.join("sandcell"))))
            // Otherwise these start threads for each core, which may pass the default limit.
            .env("POLARS_MAX_THREADS", threads.to_string())
            .env("OPENCV_FOR_THREADS_NUM", threads.to_string())
            // This is what `n_jobs=-1` means to joblib, which cannot see a container's CPU quota.
            .env("LOKY_MAX_CPU_COUNT", threads.to_string())
            // The loader finds `$ORIGIN` through /proc/self/exe, which a cell may not have.
            .envs(self.executable.canonicalize().map(|real| ("LD_ORIGIN_PATH", folder(&real))));
        command
    }
}

fn locate(python: &Path) -> Result<(PathBuf, Option<PathBuf>)> {
    let unusable = |why: &str| Error::Template(format!("cannot use {}: {why}", python.display()));
    // PYTHONSAFEPATH keeps a folder named `sandcell` in the working folder from being taken for the
    // package.
    let mut probe = Command::new(python);
    probe.args(["-c", LOCATE]).env("PYTHONSAFEPATH", "1").stdin(Stdio::null());
    let output = probe.output().map_err(|error| unusable(&error.to_string()))?;
    let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
    match output.stdout.split(|byte| *byte == 0).collect::<Vec<_>>()[..] {
        [executable, package] if output.status.success() => {
            Ok((path(executable), (!package.is_empty()).then(|| path(package))))
        }
        _ if output.stderr.is_empty() => Err(unusable("it is not a Python interpreter")),
        _ => Err(unusable(String::from_utf8_lossy(&output.stderr).trim())),
    }
}
