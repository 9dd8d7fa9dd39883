//! Tells the children that `vfork` runs in their parent's memory, until they call `exec`, from those
//! that have memory of their own.
//!
//! Containers forbid the call that says so, and gVisor lacks it. There, a child has borrowed its
//! memory if all its counts are its parent's, and a thread of the parent waits for it. The counts
//! alone would not do, since forks that do the same work agree in them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use super::procfs::{self, Process, field};

/// Which threads are taken to have lent their memory, each to one child.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lender {
    /// Those in uninterruptible sleep, which is how `vfork` waits.
    Waiting,
    /// Also those that run or want a core, as one does for a moment at each end of the call.
    WaitingOrRunning,
}

/// Those of the `living` whose memory is their own.
pub(super) fn owners(living: &[Process], lender: Lender) -> io::Result<Vec<&Process>> {
    let mut lenders = HashMap::new();
    let mut has_borrowed = |child: &str| -> io::Result<bool> {
        let Some(id) = field(child, "PPid:") else { return Ok(false) };
        let Some((_, parent)) = living.iter().find(|(_, it)| field(it, "Tgid:") == Some(id)) else {
            return Ok(false);
        };
        if let Some(answer) = ask_kernel(child, parent) {
            return Ok(answer);
        }
        if counts(child).ne(counts(parent)) {
            return Ok(false);
        }
        let left = match lenders.entry(id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(count_lenders(id, lender)?),
        };
        Ok(left.checked_sub(1).inspect(|fewer| *left = *fewer).is_some())
    };
    let mut owners = Vec::new();
    for process in living {
        if !has_borrowed(&process.1)? {
            owners.push(process);
        }
    }
    Ok(owners)
}

/// Whether each `status` is of a process with the same memory, if the kernel will say.
fn ask_kernel(child: &str, parent: &str) -> Option<bool> {
    const KCMP_VM: usize = 1;
    let [first, second] = [child, parent].map(|status| field(status, "Pid:").unwrap_or(0));
    // SAFETY: the call takes no pointer.
    let order = unsafe { libc::syscall(libc::SYS_kcmp, first, second, KCMP_VM, 0_usize, 0_usize) };
    (order >= 0).then_some(order == 0)
}

fn counts(status: &str) -> impl Iterator<Item = &str> {
    status.lines().filter(|line| line.starts_with("Vm") || line.starts_with("Rss"))
}

fn count_lenders(pid: u64, lender: Lender) -> io::Result<usize> {
    let mut count = 0;
    for thread in procfs::ids_in(&format!("/proc/{pid}/task"))? {
        count += match procfs::state(&format!("/proc/{pid}/task/{thread}"))? {
            Some('D') => 1,
            Some('R') if lender == Lender::WaitingOrRunning => 1,
            _ => 0,
        };
    }
    Ok(count)
}
