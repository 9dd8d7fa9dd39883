//! Internal to sandcell: the Python bindings, for the host and for the inside of a cell.
//! They convert, release the GIL and call the other crates. `_native.pyi` has their types.

mod browse;
#[cfg(local)]
mod channel;
mod codec;
mod documents;
mod engine;
mod error;
#[cfg(local)]
mod guest;
mod outcome;
mod policy;
mod pool;
#[cfg(local)]
mod server;
mod store;
mod stubs;
mod timeline;

#[cfg(local)]
#[global_allocator]
static ALLOCATOR: sandcell_confine::Allocator = sandcell_confine::Allocator;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        browse::Views,
        codec::{Encoded, TooLarge, check_value},
        documents::{Plan, Snapshot, WordFile},
        engine::{Call, Engine, aliases},
        outcome::{File, Outcome},
        policy::{Budget, Policy},
        pool::Pool,
        store::{Claim, Store},
        stubs::{Stubs, ToolIndex},
        timeline::{Step, Timeline},
    };

    #[cfg(local)]
    #[pymodule_export]
    use crate::{
        channel::{Channel, Reply},
        guest::{Cell, Template, change_time, keep},
        server::{KeyFile, Server},
    };

    #[pymodule_export]
    const INTERRUPT_SIGNAL: i32 = sandcell_protocol::INTERRUPT_SIGNAL;
    #[pymodule_export]
    const MAX_DOCUMENT_BYTES: usize = sandcell_documents::MAX_FILE_BYTES;
    #[pymodule_export]
    const MAX_IMAGE_BYTES: usize = sandcell_protocol::MAX_IMAGE_BYTES;
    #[pymodule_export]
    const MAX_IMAGES: usize = sandcell_protocol::MAX_IMAGES;
    #[pymodule_export]
    const RECALLED_FROM: usize = sandcell_protocol::RECALLED_FROM;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
