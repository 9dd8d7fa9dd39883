//! Every system call that a cell may make, and why. All others fail with `ENOSYS`.

use libc::*;

use super::bpf::Action::{self, Allow, Fail, Gate};
use super::bpf::{Rule, Rules, Test};
use crate::Isolation;
use crate::inside::landlock::{MOVING_ABI, TRUNCATING_ABI};

/// The bits of an open's flags that say whether it is to read or to write.
const ACCESS_MODE: i32 = 3;

/// What the rules depend on, besides the mode.
#[derive(Debug, Clone, Copy)]
pub(super) struct Kernel {
    pub landlock_abi: i32,
    pub gvisor: bool,
}

/// Calls that touch only the cell's own memory, descriptors, signal handlers and children.
#[rustfmt::skip]
const OWN_STATE: &[c_long] = &[
    SYS_brk, SYS_madvise, SYS_membarrier, SYS_mprotect, SYS_mremap, SYS_msync, SYS_munmap,
    SYS_close, SYS_dup, SYS_dup3, SYS_eventfd2, SYS_lseek, SYS_pipe2, SYS_pread64, SYS_preadv,
    SYS_preadv2, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_read, SYS_readv, SYS_write,
    SYS_writev, SYS_copy_file_range, SYS_sendfile, SYS_fadvise64, SYS_fdatasync, SYS_fsync,
    SYS_flock, SYS_fstat, SYS_fstatfs, SYS_ftruncate, SYS_getdents64,
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_futex, SYS_nanosleep,
    SYS_ppoll, SYS_pselect6, SYS_sched_yield, SYS_timerfd_create, SYS_timerfd_gettime,
    SYS_timerfd_settime, SYS_getitimer, SYS_setitimer,
    SYS_restart_syscall, SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigreturn,
    SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_sigaltstack,
    SYS_exit, SYS_exit_group, SYS_rseq, SYS_set_robust_list, SYS_set_tid_address, SYS_umask,
    SYS_wait4, SYS_waitid,
    SYS_getcpu, SYS_getcwd, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getgroups, SYS_getpid,
    SYS_getppid, SYS_getrandom, SYS_getresgid, SYS_getresuid, SYS_getrusage, SYS_gettid,
    SYS_gettimeofday, SYS_getuid, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_sysinfo, SYS_times, SYS_uname,
];

/// Calls that name a path. The cell's root or Landlock decides which paths work.
#[rustfmt::skip]
const PATHS: &[c_long] = &[
    SYS_chdir, SYS_execve, SYS_faccessat, SYS_faccessat2, SYS_fchdir, SYS_linkat, SYS_mkdirat,
    SYS_newfstatat, SYS_readlinkat, SYS_renameat, SYS_renameat2, SYS_statfs,
    SYS_statx, SYS_symlinkat, SYS_truncate, SYS_unlinkat,
];

/// The older forms of the calls above, which newer architectures never had.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEGACY: &[c_long] = &[
    SYS_access, SYS_alarm, SYS_arch_prctl, SYS_creat, SYS_dup2, SYS_epoll_create, SYS_epoll_wait,
    SYS_getpgrp, SYS_link, SYS_lstat, SYS_mkdir, SYS_pause, SYS_pipe, SYS_poll,
    SYS_readlink, SYS_rename, SYS_rmdir, SYS_select, SYS_stat, SYS_symlink, SYS_time, SYS_unlink,
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[c_long] = &[];

/// asyncio wakes its loop through a socket pair. A connected stream ignores any other address.
const SOCKET_PAIRS: &[c_long] =
    &[SYS_getpeername, SYS_getsockname, SYS_recvfrom, SYS_sendto, SYS_shutdown];

/// These can only take rights away. A spare needs them for the mounts of its session.
const LANDLOCK: &[c_long] =
    &[SYS_landlock_add_rule, SYS_landlock_create_ruleset, SYS_landlock_restrict_self];

/// Extended attributes escape Landlock. Told that there are none, `shutil.copy2` carries on.
#[rustfmt::skip]
const EXTENDED_ATTRIBUTES: &[c_long] = &[
    SYS_fgetxattr, SYS_flistxattr, SYS_fremovexattr, SYS_fsetxattr, SYS_getxattr, SYS_lgetxattr,
    SYS_listxattr, SYS_llistxattr, SYS_lremovexattr, SYS_lsetxattr, SYS_removexattr, SYS_setxattr,
];

pub(super) fn rules(isolation: Isolation, kernel: Kernel, report_fd: u32) -> Rules {
    let mut rules = Rules::new();
    let mut set = |calls: &[c_long], cases: &[(Test, Action)], otherwise| {
        for call in calls {
            rules.insert(*call as u32, Rule { cases: cases.to_vec(), otherwise });
        }
    };
    // Namespaces hide other processes and files, but Landlock leaves them in reach. So without
    // namespaces, the host checks the target of each of these calls.
    let if_own = if isolation == Isolation::Namespaces { Allow } else { Gate };

    for group in [OWN_STATE, PATHS, LEGACY, SOCKET_PAIRS, LANDLOCK] {
        set(group, &[], Allow);
    }

    // Landlock lets any file be opened for neither reading nor writing, and merely opening a device
    // can have effects.
    let mut bad_opens = vec![(ACCESS_MODE, ACCESS_MODE)];
    let lacks = |abi| isolation == Isolation::Landlock && kernel.landlock_abi < abi;
    if lacks(TRUNCATING_ABI) {
        // This Landlock checks an open for writing, and `ftruncate` needs one. That leaves two ways
        // to truncate a file. `openat2`, whose flags no filter can read, is never allowed.
        bad_opens.push((ACCESS_MODE | O_TRUNC, O_RDONLY | O_TRUNC));
        set(&[SYS_truncate], &[], Gate);
    }
    let refuse_opens = |flags| -> Vec<_> {
        bad_opens.iter().map(|&(mask, value)| (bits(flags, mask, value), Fail(EACCES))).collect()
    };
    set(&[SYS_openat], &refuse_opens(2), Allow);
    #[cfg(target_arch = "x86_64")]
    set(&[SYS_open], &refuse_opens(1), Allow);
    if lacks(MOVING_ABI) {
        // This Landlock lets no file change folders, so the host moves the cell's own.
        set(&[SYS_linkat, SYS_renameat, SYS_renameat2], &[], Gate);
        #[cfg(target_arch = "x86_64")]
        set(&[SYS_link, SYS_rename], &[], Gate);
    }

    // gVisor lets anyone make a device. Both kinds of device have this bit, as do only links,
    // which this call cannot make.
    set(&[SYS_mknodat], &[(bits(2, S_IFCHR as i32, S_IFCHR as i32), Fail(EPERM))], Allow);

    // No socket but a connected pair of streams: a datagram pair could send to any address.
    set(&[SYS_socket], &[], Fail(EACCES));
    // The type is refused unless its four bits are those of SOCK_STREAM, which is 1.
    let other_types = [(1, 0), (2, 2), (4, 4), (8, 8)].map(|(m, v)| (bits(1, m, v), Fail(EACCES)));
    let local_stream = [&other_types[..], &[(is(0, AF_UNIX), Allow)]].concat();
    set(&[SYS_socketpair], &local_stream, Fail(EACCES));
    set(&[SYS_getsockopt], &one_of(2, &[SO_TYPE, SO_ERROR]), Fail(ENOPROTOOPT));
    // A descriptor in flight would hide its file from the disk count.
    set(&[SYS_sendmsg], &[(is(0, report_fd as i32), Allow)], Fail(EACCES));

    // The host counts threads and processes. A thread must share the descriptors that the host
    // inspects, and a process must end with SIGCHLD, since SIGCONT would wake a stopped cell.
    // `clone3` keeps its flags in memory, where no filter can read them.
    let thread = CLONE_THREAD | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND;
    let harmless = CLONE_SYSVSEM
        | CLONE_SETTLS
        | CLONE_PARENT_SETTID
        | CLONE_CHILD_SETTID
        | CLONE_CHILD_CLEARTID
        | CLONE_DETACHED;
    let clones = [
        (bits(0, !harmless, thread), Gate),
        (bits(0, !harmless, SIGCHLD), Gate),
        (bits(0, !harmless, CLONE_VM | CLONE_VFORK | SIGCHLD), Gate),
    ];
    set(&[SYS_clone], &clones, Fail(EPERM));
    #[cfg(target_arch = "x86_64")]
    set(&[SYS_fork, SYS_vfork], &[], Gate);
    set(&[SYS_close_range], &[(bits(2, CLOSE_RANGE_UNSHARE as i32, 0), Allow)], Fail(EINVAL));
    set(&[SYS_getpriority], &[(is(0, crate::PARK), Gate)], Fail(ENOSYS));
    // A process may not leave the cell's group. These calls report success and do nothing, so that
    // `start_new_session=True` works.
    set(&[SYS_setpgid, SYS_setsid], &[], Fail(0));

    // Shared memory can stay allocated without showing in the resident count, so the host notes its
    // size.
    let shared = MAP_SHARED | MAP_ANONYMOUS;
    // gVisor has no gate, so there the host would never learn that size.
    let noted = if kernel.gvisor { Fail(EPERM) } else { Gate };
    let maps =
        [(bits(3, MAP_HUGETLB, MAP_HUGETLB), Fail(ENOMEM)), (bits(3, shared, shared), noted)];
    set(&[SYS_mmap], &maps, Allow);
    // This would fill the disk faster than any sample could see. libc falls back to writing.
    set(&[SYS_fallocate], &[], Fail(EOPNOTSUPP));

    // Signals stay within the cell, and none may wake it while it is stopped. For that reason
    // timers, `F_SETOWN`, `F_SETSIG` and `PR_SET_PDEATHSIG`, which can send any signal, are out.
    set(&[SYS_kill, SYS_tkill], &[(is(1, SIGCONT), Fail(EPERM))], if_own);
    set(&[SYS_tgkill], &[(is(2, SIGCONT), Fail(EPERM))], if_own);
    // The host makes a handler of SIGCHLD restart calls, or it would fail those at the gate.
    set(&[SYS_rt_sigaction], &[(is(1, 0), Allow), (is(0, SIGCHLD), Gate)], Allow);
    let about_a_process = [
        SYS_getpgid,
        SYS_getsid,
        SYS_prlimit64,
        SYS_sched_getaffinity,
        SYS_sched_getparam,
        SYS_sched_getscheduler,
        SYS_sched_setaffinity,
    ];
    set(&about_a_process, &[(is(0, 0), Allow)], if_own);
    // A negative clock names a process, unless it is this one (-6) or one of its threads (bit 2).
    let own_clocks = [(bits(0, i32::MIN, 0), Allow), (bits(0, 4, 4), Allow), (is(0, -6), Allow)];
    set(&[SYS_clock_getres, SYS_clock_gettime, SYS_clock_nanosleep], &own_clocks, Fail(EINVAL));

    // Landlock does not cover a file's mode, times or owner.
    set(&[SYS_fchmod, SYS_fchmodat, SYS_utimensat], &[], if_own);
    set(&[SYS_fchown, SYS_fchownat], &[], Fail(EPERM));
    #[cfg(target_arch = "x86_64")]
    {
        set(&[SYS_chmod], &[], if_own);
        set(&[SYS_chown, SYS_lchown], &[], Fail(EPERM));
    }
    set(EXTENDED_ATTRIBUTES, &[], Fail(EOPNOTSUPP));

    // For calls that do many things, allow only the harmless operations. Leases would stall the
    // host's opens, larger pipes hold more memory, and a process that is not dumpable cannot be
    // measured.
    #[rustfmt::skip]
    let fcntls = [
        F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW,
        F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_GETPIPE_SZ,
    ];
    set(&[SYS_fcntl], &one_of(1, &fcntls), Fail(EINVAL));
    let ioctls = [FIOCLEX, FIONCLEX, FIONBIO, FIONREAD].map(|request| request as i32);
    set(&[SYS_ioctl], &one_of(1, &ioctls), Fail(ENOTTY));
    set(&[SYS_prctl], &one_of(0, &[PR_GET_NAME, PR_SET_NAME, PR_SET_NO_NEW_PRIVS]), Fail(EINVAL));
    rules
}

fn bits(argument: u32, mask: i32, value: i32) -> Test {
    Test { argument, mask: mask as u32, value: value as u32 }
}

fn is(argument: u32, value: i32) -> Test {
    bits(argument, -1, value)
}

fn one_of(argument: u32, values: &[i32]) -> Vec<(Test, Action)> {
    values.iter().map(|value| (is(argument, *value), Allow)).collect()
}
