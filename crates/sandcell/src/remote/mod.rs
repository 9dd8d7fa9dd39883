//! Cells on another machine. Not part of the stable API.
//!
//! ```text
//! client                                   server
//! Engine ─ RemoteCell ─ Link ═ WebSocket ═ Link ─ Relay ─ LocalCell ─ cell
//! ```
//!
//! One connection carries one session's cell, and the cell ends with it. The engine, and so every
//! rule, tool and secret, stays in the client. Neither end trusts the other.

mod address;
mod cell;
mod client;
mod dialer;
mod link;
pub mod manifest;
mod path;
#[cfg(local)]
mod relay;
mod upload;
pub mod wire;

pub use crate::http::crypto;
pub(crate) use client::Client;
pub use dialer::Place;
pub(crate) use dialer::Servers;
pub use link::{Hangup, Link, socket_config};
#[cfg(local)]
pub use relay::Relay;
