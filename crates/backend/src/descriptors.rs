//! Keeps sessions from using up the host's descriptors, and rides out a shortage of them.

use std::io;
use std::time::{Duration, Instant};

/// How long a run waits for descriptors before it goes without what it needed them for.
pub const SHORTAGE_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether the process, or the whole system, is out of descriptors.
pub fn is_shortage(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    cfg!(unix) && matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
}

/// The words to add to the message of `error`. There are none unless it is a shortage.
pub fn advice(error: &io::Error) -> &'static str {
    if is_shortage(error) { "; raise `ulimit -n`, or close some sessions" } else { "" }
}

/// Repeats `work` while it fails for a shortage of descriptors, for up to [`SHORTAGE_TIMEOUT`].
pub fn patiently<T>(mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let give_up = Instant::now() + SHORTAGE_TIMEOUT;
    loop {
        match work() {
            Err(error) if is_shortage(&error) && Instant::now() < give_up => {
                std::thread::sleep(Duration::from_millis(10));
            }
            done => return done,
        }
    }
}

/// Checks that there is room for a session which has just been given the descriptor `newest`.
///
/// The kernel gives out the lowest free number, so all below `newest` are in use. Past half of the
/// soft limit, that limit is raised. The last few are left for the sessions that are open already.
#[cfg(feature = "epoll")]
pub fn check_room(newest: impl std::os::fd::AsFd) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (used, mut limit) = (newest.as_fd().as_raw_fd() as u64, current.unwrap_or(u64::MAX));
    let raised = limit.saturating_mul(4).min(maximum.unwrap_or(u64::MAX));
    if used > limit / 2
        && raised > limit
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok()
    {
        limit = raised;
    }
    let kept_free = (limit / 8).min(32);
    if used + kept_free < limit { Ok(()) } else { Err(rustix::io::Errno::MFILE.into()) }
}
