//! The seccomp filter. [`policy`] says what it allows; [`bpf`] compiles that.

mod bpf;
mod policy;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use super::cell::MAX_DESCRIPTORS;
use super::landlock;
use crate::error::{Context, Result};
use crate::link::Settings;
use crate::{Isolation, sys};

/// Compiled once, in the template.
#[derive(Debug)]
pub(super) struct Filter {
    gated: bpf::Program,
    /// The filter for a kernel that gives no gate. Only namespaces allow that: there the gate just
    /// counts things, which the host can also do by sampling.
    ungated: Option<bpf::Program>,
}

impl Filter {
    pub(super) fn compile(settings: &Settings) -> Self {
        let isolation = settings.isolation;
        let kernel =
            policy::Kernel { landlock_abi: landlock::abi(settings), gvisor: sys::is_gvisor() };
        let rules = policy::rules(isolation, kernel, MAX_DESCRIPTORS as u32);
        Self {
            gated: bpf::compile(&rules, libc::SECCOMP_RET_USER_NOTIF),
            ungated: (isolation == Isolation::Namespaces)
                .then(|| bpf::compile(&rules, libc::SECCOMP_RET_ALLOW)),
        }
    }

    /// Returns the gate, if the kernel can provide one.
    pub(super) fn install(&self) -> Result<Option<OwnedFd>> {
        // Once the host has taken a request, only a fatal signal may abandon it (Linux 5.19).
        let listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        let patient = listener | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let loaded = load(&self.gated, patient).or_else(|_| load(&self.gated, listener));
        match (loaded, &self.ungated) {
            // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
            (Ok(gate), _) => Ok(Some(unsafe { OwnedFd::from_raw_fd(gate) })),
            // A process can have one listener, and some container runtimes have taken it.
            (Err(_), Some(ungated)) => {
                load(ungated, 0).map(|_| None).context("install the seccomp filter")
            }
            (Err(error), None) => Err(error).context("install a seccomp filter with a listener"),
        }
    }
}

fn load(program: &[libc::sock_filter], flags: u64) -> io::Result<i32> {
    let header =
        libc::sock_fprog { len: program.len() as u16, filter: program.as_ptr().cast_mut() };
    // SAFETY: the header describes `program`, and the kernel only reads them during the call.
    let result = unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const header)
    };
    Ok(sys::check(result)? as i32)
}
