//! Packets between the host, the keeper, the template and cells that have run no script yet. A cell
//! closes its end before it is given a script, so everything here is trusted.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Isolation, LoadedFile};

const MAX_FDS: usize = 5;
const MAX_PACKET: usize = 16 << 10;

/// The host's first packet to the keeper. It comes with the watchdog, a timer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub isolation: Isolation,
    /// The pool's scratch folder, which the keeper removes at its end.
    pub folder: Vec<u8>,
    /// The disk limit that spare cells start with.
    pub disk: u64,
    /// Use no Landlock feature past this version, as on an older kernel.
    pub max_landlock_abi: Option<i32>,
}

/// From the host to the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Spawn {
        id: u64,
    },
    Release {
        id: u64,
    },
    /// Lets a cell that was [held](Report::Held) before it was ready go on.
    Resume {
        id: u64,
    },
    /// Comes with a socket, on which the keeper answers with an `Option<String>`: the error.
    Adjust {
        id: u64,
        pid: i32,
        change: Change,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    Mount { source: Vec<u8>, target: Vec<u8> },
    MountLate { source: Vec<u8>, target: Vec<u8> },
    Remount { source: Vec<u8>, target: Vec<u8> },
    Disk(u64),
}

/// From the keeper to the template. Under gVisor it has no anchor yet, and comes with the anchors'
/// lifeline. The template then starts the anchor, and sends the order back with that filled in.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Fork {
    pub id: u64,
    pub anchor: i32,
}

/// A cell that is confined.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Spare {
    pub id: u64,
    pub pid: i32,
    pub anchor: i32,
    pub folder: Vec<u8>,
    pub landlock_abi: i32,
    pub gated: bool,
}

/// To the host.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// Asks the host to write the id maps of the keeper's user namespace, which only a process
    /// outside it can do in full. The host answers with an empty packet, on the socket that comes
    /// with this.
    MapMe,
    /// Comes with the channel, stdout, stderr, the working folder and, if there is one, the gate.
    Ready(Spare),
    /// Confinement failed, for the cell `id` or else for the whole pool.
    Failed {
        id: Option<u64>,
        error: Error,
    },
    /// `id` is known only to the template that forked the process.
    Exited {
        id: Option<u64>,
        pid: i32,
        status: i32,
    },
    TemplateEnded {
        status: i32,
    },
    /// The template has loaded this file.
    Loaded(LoadedFile),
    /// The watchdog has run out, and every cell has been stopped.
    Held,
    /// The keeper is about to stop every cell, and will then send `Held`.
    Holding,
}

pub(crate) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (unix, packets) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    Ok(rustix::net::socketpair(unix, packets, SocketFlags::CLOEXEC, None)?)
}

pub(crate) fn send(socket: impl AsFd, packet: &impl Serialize) -> io::Result<()> {
    send_with(socket, packet, &[], SendFlags::empty())
}

pub(crate) fn send_with(
    socket: impl AsFd,
    packet: &impl Serialize,
    fds: &[BorrowedFd<'_>],
    flags: SendFlags,
) -> io::Result<()> {
    // The leading byte keeps a packet of `()` apart from the end of the stream.
    let bytes = postcard::to_extend(packet, vec![0]).map_err(io::Error::other)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(fds));
    }
    let flags = flags | SendFlags::NOSIGNAL;
    retry_on_intr(|| rustix::net::sendmsg(&socket, &[IoSlice::new(&bytes)], &mut control, flags))?;
    Ok(())
}

/// The next packet and the descriptors that came with it, or `None` once the peer is gone.
pub(crate) fn receive<T: DeserializeOwned>(
    socket: impl AsFd,
    flags: RecvFlags,
) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
    let mut bytes = [0; MAX_PACKET];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = flags | RecvFlags::CMSG_CLOEXEC;
    let mut read =
        || rustix::net::recvmsg(&socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags);
    let received = match retry_on_intr(&mut read) {
        // If the peer exited with packets unread, the kernel reports that once, before the peer's
        // last packets. Read again to get those.
        Err(Errno::CONNRESET) => retry_on_intr(&mut read),
        received => received,
    };
    let length = match received {
        Ok(message) if message.bytes > 0 => message.bytes,
        // gVisor repeats that error in place of the end of the stream.
        Ok(_) | Err(Errno::CONNRESET) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let mut fds = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    Ok(Some((postcard::from_bytes(&bytes[1..length]).map_err(io::Error::other)?, fds)))
}
