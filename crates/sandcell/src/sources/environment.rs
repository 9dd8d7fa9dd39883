//! The versions of a pool's Python and packages. A cell that serves nothing else is asked, since the
//! interpreter may be on another machine, and a script could forge the answer of its own.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use sandcell_store::{Environment, Manifest};

use crate::codetool::own_script;
use crate::{Policy, Pool, Value};

/// An answer this old is renewed in the background, since packages can be upgraded under a pool.
const RENEW_AFTER: Duration = Duration::from_secs(30);
/// An answer this old is not used while a new one is on its way.
const TOO_OLD: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const MAX_PACKAGES: usize = 5_000;
const MAX_NAME_BYTES: usize = 200;

/// An installed package's folder of metadata has its name and version in its own name. Reading the
/// files in those folders would take a hundred times as long.
const SCRIPT: &str = "\
import os, sys
found = {}
for folder in reversed(sys.path):
    try:
        names = os.listdir(folder)
    except OSError:
        continue
    for name in names:
        stem, _, kind = name.rpartition('.')
        if kind in ('dist-info', 'egg-info') and '-' in stem:
            package, version, *_ = stem.split('-')
            found[package.lower().replace('_', '-')] = version
sys.version.split()[0], found";

#[derive(Debug, Default)]
pub(super) struct EnvironmentCache {
    state: Mutex<State>,
    is_answered: Condvar,
}

#[derive(Debug, Default)]
struct State {
    answer: Option<Manifest>,
    /// When a cell was last asked.
    asked: Option<Instant>,
    is_asking: bool,
    /// Whether runs must wait for the answer that is on its way.
    is_needed: bool,
    /// After a failure, as with a server that has no room for one more cell, no run waits.
    has_failed: bool,
}

impl EnvironmentCache {
    /// The latest answer. It waits for a cell only if there is none that is recent.
    pub(super) fn get(&self) -> Option<Manifest> {
        let mut state = self.state.lock();
        let is_awaited = |state: &mut State| state.is_asking && state.is_needed;
        self.is_answered.wait_while_for(&mut state, is_awaited, 2 * LONGEST_WAIT);
        state.answer.clone()
    }

    #[cfg(test)]
    pub(super) fn never_ask(&self) {
        self.state.lock().is_asking = true;
    }
}

/// Has a thread ask a cell, unless one has lately. It never waits.
pub(super) fn refresh(pool: &Pool) {
    let mut state = pool.sources().environment.state.lock();
    let age = state.asked.map_or(Duration::MAX, |asked| asked.elapsed());
    if state.is_asking || age < RENEW_AFTER {
        return;
    }
    let pool = pool.clone();
    let thread = std::thread::Builder::new().name("sandcell-versions".into()).spawn(move || {
        let answer = ask(&pool).map(|environment| Manifest::of(&environment));
        let cache = &pool.sources().environment;
        let mut state = cache.state.lock();
        (state.is_asking, state.has_failed) = (false, answer.is_none());
        state.answer = answer.or(state.answer.take());
        cache.is_answered.notify_all();
    });
    (state.asked, state.is_asking) = (Some(Instant::now()), thread.is_ok());
    state.is_needed = age > TOO_OLD && !state.has_failed;
}

fn ask(pool: &Pool) -> Option<Environment> {
    let (policy, wait) = (Policy::default(), Some(LONGEST_WAIT));
    let value = own_script::run(pool, policy, SCRIPT.into(), wait, &mut || true).ok()?.value();
    let [python, Value::Dict(packages)] = value.as_slice()? else { return None };
    // A server is not trusted to keep its answer small.
    let text = |it: &Value| it.as_str().filter(|it| it.len() <= MAX_NAME_BYTES).map(str::to_owned);
    let packages = packages.iter().take(MAX_PACKAGES);
    let packages = packages.filter_map(|(name, version)| text(name).zip(text(version))).collect();
    Some(Environment { python: text(python)?, packages })
}
