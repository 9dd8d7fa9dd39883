//! Internal to sandcell: the native half of `sandcell/_guest`, which the keeper, the template and
//! the cells load as `_guest._native`. `_guest/_native.pyi` has its types.
//!
//! It is a library of its own so that a script finds none of the host's code in its memory: no
//! engine, store, TLS or server. Do not make it depend on a crate that holds any of those.

mod bulk;
mod channel;
mod documents;
mod heap;
mod plain_data;
mod previews;
mod redirections;
mod sets;
mod start;

#[global_allocator]
static ALLOCATOR: sandcell_codec::Allocator = sandcell_codec::Allocator;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use sandcell_codec::TooLarge;

    #[pymodule_export]
    use crate::{
        channel::{Channel, Encoded, LoadOrder, Reply, SaveOrder},
        documents::{Plan, Snapshot},
        plain_data::shared_in_plain_data,
        previews::{preview, sheets},
        redirections::{Redirection, fix_hash_of_none},
        sets::{arrange_set, set_layout},
        start::{Cell, Template, keep},
    };

    #[pymodule_export]
    const CHUNK_SIZE: usize = sandcell_protocol::CHUNK_SIZE;
    #[pymodule_export]
    const DEFAULT_MAX_CHARS: usize = sandcell_protocol::DEFAULT_MAX_CHARS;
    #[pymodule_export]
    const INTERRUPT_SIGNAL: i32 = sandcell_protocol::INTERRUPT_SIGNAL;
    #[pymodule_export]
    const LONG_TEXT: usize = crate::plain_data::LONG_TEXT;
    #[pymodule_export]
    const MAX_IMAGE_BYTES: usize = sandcell_protocol::MAX_IMAGE_BYTES;
    #[pymodule_export]
    const MAX_IMAGES: usize = sandcell_protocol::MAX_IMAGES;
    #[pymodule_export]
    const PRELOAD_FAILED: i32 = sandcell_confine::PRELOAD_FAILED;
    #[pymodule_export]
    const RECALLED_FROM: usize = sandcell_protocol::RECALLED_FROM;
    #[pymodule_export]
    const UNTOUCHED: (i64, u32) = sandcell_confine::UNTOUCHED;
}
