//! Internal to sandcell: the back end whose cells run on a server, and the messages between them.
//!
//! ```text
//! client                                   server
//! Engine ─ RemoteCell ─ Link ═ WebSocket ═ Link ─ Relay ─ LocalCell ─ cell
//! ```
//!
//! One connection carries one session's cell, and the cell ends with it. The engine, and so every
//! rule, tool and secret, stays in the client. Neither end trusts the other.
//!
//! The server may be in a container of the pool's own, whose standard streams carry the connections.

mod address;
mod cell;
mod client;
mod container;
mod dialer;
mod fork_reports;
mod link;
pub mod manifest;
mod path;
mod remount;
pub mod stdio;
pub mod transfer;
mod upload;
pub mod wire;

pub use address::crypto;
pub use client::RemoteBackend;
pub use container::{ContainerOptions, check_image_name, running_engine};
pub use dialer::{ServerLocation, Servers};
pub use link::{Hangup, Link, socket_config};
