//! The system calls for which rustix has no safe form.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal};
use rustix::thread::UnshareFlags;

/// The end of a range of all descriptors. gVisor refuses the largest unsigned number.
pub(crate) const LAST_DESCRIPTOR: i32 = i32::MAX;

pub(crate) fn check(result: impl Into<i64>) -> io::Result<i64> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Whether the kernel is gVisor's. It is asked for its name and not for what it can do, since some
/// calls succeed there without keeping Linux's guarantees. A version that went by another name would
/// get Linux's recipe, and fail at the first call that it lacks.
pub fn is_gvisor() -> bool {
    // This takes no lock, which a fork of the host could inherit while another thread held it.
    static ANSWER: AtomicU8 = AtomicU8::new(u8::MAX);
    if ANSWER.load(Ordering::Relaxed) == u8::MAX {
        let kernel = rustix::system::uname();
        let is_gvisor = kernel.version() == c"#1 SMP Sun Jan 10 15:06:54 PST 2016"
            || kernel.release().to_bytes().ends_with(b"-gvisor");
        ANSWER.store(is_gvisor.into(), Ordering::Relaxed);
    }
    ANSWER.load(Ordering::Relaxed) == 1
}

/// The largest file that a process or thread may make. The id 0 means this process.
pub(crate) fn file_size_limit(pid: i32) -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives the call, and the null pointer sets nothing.
    check(unsafe { libc::prlimit(pid, libc::RLIMIT_FSIZE, ptr::null(), &mut limit) })?;
    Ok(limit.rlim_cur)
}

pub(crate) fn truncate(path: String, size: i64) -> io::Result<()> {
    let path = std::ffi::CString::new(path)?;
    // SAFETY: `path` outlives the call.
    check(unsafe { libc::truncate(path.as_ptr(), size) }).map(drop)
}

pub(crate) fn pid(raw: i32) -> io::Result<Pid> {
    Pid::from_raw(raw.max(0)).ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH))
}

/// The process group of a process or thread.
pub(crate) fn group_of(pid: i32) -> Option<i32> {
    // SAFETY: takes no pointer. rustix would panic on the group 0 of a kernel thread.
    let group = unsafe { libc::getpgid(pid) };
    (group > 0).then_some(group)
}

pub(crate) fn start_session() -> io::Result<()> {
    // SAFETY: takes no pointer. rustix would panic on the 0 that an older gVisor returns.
    check(unsafe { libc::setsid() }).map(drop)
}

/// The CPU time of a process and all of its threads, unless it is gone.
pub(crate) fn cpu_time(pid: i32) -> Option<Duration> {
    // This is the clock that `clock_getcpuclockid` gives, which would cost a further system call.
    let clock = (!pid << 3) | 2;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` outlives the call.
    let known = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    known.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub(crate) fn is_readable(fd: impl AsFd) -> bool {
    let mut fds = [PollFd::new(&fd, PollFlags::IN)];
    poll(&mut fds, Some(&Timespec::default())) == Ok(1) && fds[0].revents().contains(PollFlags::IN)
}

pub(crate) fn signal_group(group: i32, signal: Signal) {
    if let Ok(group) = pid(group) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

/// Ends the process without running the exit handlers that it inherited.
pub fn exit(status: i32) -> ! {
    // SAFETY: takes no pointer and never returns.
    unsafe { libc::_exit(status) }
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: only `FILES` could leave other threads with descriptors that mean something else.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Makes a tree of mounts read-only, has it ignore set-uid bits, and cuts it off from later host
/// mounts.
pub(crate) fn seal_mounts(tree: impl AsFd, devices: bool) -> io::Result<()> {
    let no_devices = if devices { 0 } else { libc::MOUNT_ATTR_NODEV };
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID | no_devices,
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: 0,
    };
    let (tree, flags) = (tree.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    let (path, size) = (c"".as_ptr(), size_of_val(&attributes));
    // SAFETY: the path and the attributes outlive the call, and `size` is the attributes' own.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, path, flags, &raw const attributes, size)
    })
    .map(drop)
}

/// The kernel's Landlock version, or 0 if Landlock is absent, off or filtered.
pub(crate) fn landlock_abi() -> i32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads nothing through the null pointer.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, ptr::null::<u8>(), 0, VERSION) };
    abi.max(0) as i32
}

/// Sends a signal to a process's first thread.
pub(crate) fn signal_main_thread(pid: i32, signal: i32) {
    // SAFETY: takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, signal) };
}

/// A descriptor that is readable when a child has ended.
#[derive(Debug)]
pub(crate) struct Children(pub OwnedFd);

impl Children {
    pub(crate) fn watch() -> io::Result<Self> {
        // SAFETY: all zeros is a valid `sigaction`, and means the default handler.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        // Cells are stopped whenever they are idle, which is no reason to wake their parent.
        action.sa_flags = libc::SA_NOCLDSTOP;
        // SAFETY: `action` outlives the call and installs no handler.
        check(unsafe { libc::sigaction(libc::SIGCHLD, &action, ptr::null_mut()) })?;
        let set = Self::mask(libc::SIG_BLOCK);
        // SAFETY: `set` outlives the call.
        let fd =
            check(unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) })?;
        // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as i32) }))
    }

    /// Collects each child that has ended, as its id and wait status.
    pub(crate) fn reap(&self) -> impl Iterator<Item = (i32, i32)> + use<> {
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<libc::signalfd_siginfo>()]);
        std::iter::from_fn(|| {
            let (pid, status) =
                rustix::process::wait(rustix::process::WaitOptions::NOHANG).ok()??;
            Some((pid.as_raw_pid(), status.as_raw()))
        })
    }

    fn mask(how: i32) -> libc::sigset_t {
        // SAFETY: all zeros is the empty set, and it outlives both calls.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&mut set, libc::SIGCHLD);
            libc::sigprocmask(how, &set, ptr::null_mut());
            set
        }
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        Self::mask(libc::SIG_UNBLOCK);
    }
}

/// A file name that no cell can guess.
pub(crate) fn random_name() -> io::Result<String> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:016x}", u64::from_ne_bytes(bytes)))
}
