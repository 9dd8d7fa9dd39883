//! Internal to sandcell: the Python bindings, for the host.
//! They convert, release the GIL and call the other crates. `_native.pyi` has their types.

mod browse;
mod call;
mod codec;
mod codetool;
mod documents;
mod engine;
mod error;
mod outcome;
mod policy;
mod pool;
mod proposals;
mod schema;
#[cfg(all(feature = "local", target_os = "linux"))]
mod server;
mod shapes;
mod skills;
mod snapshot;
mod store;
mod tables;
mod tasks;
mod timeline;
mod tools;

#[cfg(all(feature = "local", target_os = "linux"))]
#[global_allocator]
static ALLOCATOR: sandcell_codec::Allocator = sandcell_codec::Allocator;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        browse::Views,
        call::Call,
        codec::{TooLarge, check_value, is_quick_to_encode},
        codetool::{
            Catalogue, check_max_chars, check_receiver, clean_code, clean_reply, code_tool_schema,
            conversation_context, installed_packages, previews,
        },
        documents::{Document, DocumentSet},
        engine::Engine,
        outcome::{File, Outcome},
        policy::{Budget, Policy, Rule},
        pool::{Pool, check_image_name, check_pool_options, container_engine},
        proposals::{ApprovalQueue, Claim, Proposal, check_person},
        schema::{Definitions, SchemaParameters, follow_pointer},
        shapes::ResultShapes,
        skills::Skills,
        snapshot::Snapshot,
        store::Store,
        tables::{decode_text, read_csv},
        tasks::{ModelCall, Task},
        timeline::{TimedCall, Timeline},
        tools::Contract,
    };

    #[cfg(all(feature = "local", target_os = "linux"))]
    #[pymodule_export]
    use crate::server::{KeyFile, Server, serve_stdio};

    #[pymodule_export]
    const CODE_TOOL_NAME: &str = sandcell::codetool::NAME;
    #[pymodule_export]
    const DEFAULT_MAX_CHARS: usize = sandcell_protocol::DEFAULT_MAX_CHARS;
    #[pymodule_export]
    const ENDS_SCRIPT: &str = sandcell_protocol::Signature::ENDS_SCRIPT;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Fills what would otherwise be filled on first use, under a lock that a fork could inherit.
    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::error::import_classes(module.py());
        crate::tools::attribute_names(module.py());
        sandcell_store::watch_forks();
        sandcell_codec::prepare_host(module.py())
    }
}
