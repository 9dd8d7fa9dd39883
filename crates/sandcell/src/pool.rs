//! Where sessions get their cells: a template on this machine, a container, or a server.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use sandcell_backend::files::Spool;
use sandcell_backend::{AUTO_PRELOAD, Backend, CancelCheck, Cell, CellRequest, Owner};
use sandcell_remote::stdio::Settings;
use sandcell_remote::wire::Hello;
use sandcell_remote::{ContainerOptions, RemoteBackend, Servers};

use crate::codetool::PreviewCache;
use crate::session::Conversations;
use crate::sources::Sources;
use crate::{
    Capabilities, Error, Isolation, Policy, PoolUsage, Result, ServerLocation, Session,
    SessionOptions, Tool,
};

/// A warm interpreter and a few cells that are confined and ready before they are asked for.
///
/// Clones share one pool, from any thread. It ends with [`close`](Self::close), or when the last
/// clone and the last session are dropped.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    backend: Box<dyn Backend>,
    owner: Owner,
    preload: Vec<String>,
    /// The packages that a code tool names to a model, once a cell has been asked.
    packages: OnceLock<Vec<String>>,
    previews: PreviewCache,
    conversations: Conversations,
    /// Holds uploads and the chunks of snapshots, which would otherwise take the host's memory.
    spool: Arc<Spool>,
    sources: Arc<Sources>,
}

/// The options of a [`Pool`].
#[derive(Debug, Clone, Default)]
#[must_use]
#[cfg_attr(
    not(all(feature = "local", target_os = "linux")),
    expect(dead_code, reason = "some options are a local pool's")
)]
pub struct PoolBuilder {
    python: Option<PathBuf>,
    package: Option<PathBuf>,
    preload: Vec<String>,
    isolation: Option<Isolation>,
    memory: Option<String>,
    servers: Option<Servers>,
    image: Option<String>,
    runtime: Option<String>,
}

impl PoolBuilder {
    /// The interpreter: CPython 3.11 or later, with the `sandcell` package installed. Scripts can
    /// import whatever it can. The default is `python3` on the `PATH`.
    pub fn python(self, python: impl Into<PathBuf>) -> Self {
        Self { python: Some(python.into()), ..self }
    }

    /// Modules to import once, in the template, so that no session waits for them.
    ///
    /// The name `"auto"` stands for those of numpy, pandas and matplotlib that are installed. They
    /// load in the background, and a script that comes before that is done imports them itself.
    pub fn preload(mut self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.preload.extend(modules.into_iter().map(Into::into));
        self
    }

    /// Bounds the memory of all sessions together, by a size such as `"4GiB"`. Near the bound a new
    /// session waits, and then fails with [`Error::Full`]. Past it the largest running script is
    /// stopped. By default there is no bound.
    pub fn memory(self, size: impl Into<String>) -> Self {
        Self { memory: Some(size.into()), ..self }
    }

    /// Insists on one mode. The default is the strongest whose whole set-up succeeds.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// The folder of the `sandcell` Python package to run in cells. With this, the interpreter need
    /// not have the package installed.
    pub fn package(self, folder: impl Into<PathBuf>) -> Self {
        Self { package: Some(folder.into()), ..self }
    }

    /// Takes cells from the server at `url`, as `sandcell serve` prints it, rather than from this
    /// machine. The pool fails to start unless the server has the preloads and the isolation mode
    /// that were asked for.
    pub fn server(self, url: impl Into<String>, api_key: Option<String>) -> Self {
        Self { servers: Some(Servers::At(url.into(), api_key)), ..self }
    }

    /// As [`server`](Self::server), but calls `locate` to choose the server for each connection.
    /// The pool makes no connection until it needs one.
    pub fn located(
        self,
        locate: impl Fn() -> Result<ServerLocation> + Send + Sync + 'static,
    ) -> Self {
        Self { servers: Some(Servers::Located(Arc::new(locate))), ..self }
    }

    /// Takes cells from one container of this image, which the pool starts through the `docker` or
    /// `podman` command. Scripts can import what the image has. `sandcell image build` makes one.
    ///
    /// The container has no network, no privileges and a read-only root. It ends with the pool or
    /// with this process. If it dies before that, the pool starts another.
    pub fn image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    /// The runtime of the [`image`](Self::image)'s container, as the `docker` or `podman` command
    /// takes it. `"runsc"` is gVisor.
    pub fn runtime(self, runtime: impl Into<String>) -> Self {
        Self { runtime: Some(runtime.into()), ..self }
    }

    /// Refuses options that contradict each other, as [`start`](Self::start) would. It starts nothing.
    pub fn check(&self) -> Result<()> {
        self.clone().take_servers().map(drop)
    }

    /// The servers that the options choose, or `None` for cells on this machine.
    fn take_servers(&mut self) -> Result<Option<Servers>> {
        let wrong = match (self.image.take(), self.servers.take()) {
            (Some(_), Some(_)) => "a pool takes its cells from image= or from url=; leave one out",
            (Some(_), None) if self.python.is_some() => {
                "python= cannot choose a container's interpreter, which its image does; leave it \
                 out, or pass image=\"\" for cells on this machine"
            }
            (Some(image), None) => {
                let Self { preload, isolation, memory, runtime, .. } = self.clone();
                let settings = Settings { preload, isolation, memory };
                return Ok(Some(Servers::InContainer(ContainerOptions {
                    image,
                    runtime,
                    settings,
                })));
            }
            (None, _) if self.runtime.is_some() => {
                "runtime= needs a container; pass image=, or set SANDCELL_IMAGE"
            }
            (None, Some(_)) if self.memory.is_some() => {
                "memory= cannot bound a server's sessions, which `sandcell serve --memory` does; \
                 leave it out, or pass url=\"\" for cells on this machine"
            }
            (None, servers) => return Ok(servers),
        };
        Err(Error::Usage(wrong.into()))
    }

    /// Starts the template, and waits until a first cell is confined.
    pub fn start(self) -> Result<Pool> {
        self.start_while(&mut || true)
    }

    /// As [`start`](Self::start), but calls `keep_waiting` several times a second, and fails with
    /// [`Error::Interrupted`] once that returns `false`.
    pub fn start_while(mut self, keep_waiting: CancelCheck<'_>) -> Result<Pool> {
        let mut preloaded = self.preload.clone();
        preloaded.retain(|name| name != AUTO_PRELOAD);
        let backend: Box<dyn Backend> = match self.take_servers()? {
            Some(servers) => {
                let hello = Hello { preload: preloaded.clone(), isolation: self.isolation };
                Box::new(RemoteBackend::start(servers, hello, keep_waiting)?)
            }
            #[cfg(all(feature = "local", target_os = "linux"))]
            None => {
                let Self { python, package, preload, isolation, memory, .. } = self;
                let memory = memory.as_deref().map(sandcell_linux::MemoryBound::new).transpose()?;
                let options =
                    sandcell_linux::Options { python, package, preload, isolation, memory };
                Box::new(sandcell_linux::LocalBackend::start(options, keep_waiting)?)
            }
            #[cfg(not(all(feature = "local", target_os = "linux")))]
            None => {
                return Err(Error::Isolation(
                    "cells need Linux, and this build of sandcell is only a client. With Docker or \
                     Podman, run `sandcell image build pandas matplotlib`, and then set \
                     SANDCELL_IMAGE=sandcell, or pass Pool(image=\"sandcell\"). Or run \
                     `sandcell serve` on a Linux machine, and then set SANDCELL_URL and \
                     SANDCELL_API_KEY, or pass Pool(url=..., api_key=...)"
                        .into(),
                ));
            }
        };
        Ok(Pool::with_backend(backend, preloaded))
    }
}

impl Pool {
    /// Starts with the default options.
    pub fn builder() -> PoolBuilder {
        PoolBuilder::default()
    }

    pub(crate) fn with_backend(backend: Box<dyn Backend>, preload: Vec<String>) -> Self {
        let (packages, previews, conversations, spool, sources) = Default::default();
        let owner = Owner::current();
        Self(Arc::new(Inner {
            backend,
            owner,
            preload,
            packages,
            previews,
            conversations,
            spool,
            sources,
        }))
    }

    pub(crate) fn conversations(&self) -> &Conversations {
        &self.0.conversations
    }

    pub(crate) fn spool(&self) -> &Arc<Spool> {
        &self.0.spool
    }

    /// What its cells have found in mounted files, for the context of code tools.
    pub(crate) fn previews(&self) -> &PreviewCache {
        &self.0.previews
    }

    /// What it has found out about the files and packages that its runs could read.
    pub(crate) fn sources(&self) -> &Arc<Sources> {
        &self.0.sources
    }

    /// The modules that it preloads, and the place to keep its list of installed packages.
    pub(crate) fn packages(&self) -> (&[String], &OnceLock<Vec<String>>) {
        (&self.0.preload, &self.0.packages)
    }

    /// How its cells are confined.
    pub fn isolation(&self) -> Isolation {
        // This fails only for a located pool that can find no server. Claim the weaker mode then.
        self.capabilities(&mut || true).map_or(Isolation::Landlock, |it| it.isolation)
    }

    /// What its cells can do.
    ///
    /// A [located](PoolBuilder::located) pool that has met no server yet must ask one, and calls
    /// `keep_waiting` as [`PoolBuilder::start_while`] does. Any other pool answers at once.
    pub fn capabilities(&self, keep_waiting: CancelCheck<'_>) -> Result<Capabilities> {
        self.0.backend.capabilities(keep_waiting)
    }

    /// Opens a session on a fresh cell. [`SessionOptions`] has more choices.
    pub fn session(
        &self,
        policy: &Policy,
        tools: impl IntoIterator<Item = Tool>,
    ) -> Result<Session> {
        SessionOptions::new().policy(policy).tools(tools).open(self)
    }

    /// Saves its open conversations, kills every cell, and waits until nothing is left.
    pub fn close(&self) {
        self.0.close();
    }

    /// Ends one of the cells that closed conversations have left warm, and returns whether there was
    /// one. A [located](PoolBuilder::located) pool's owner calls this when its servers are short of
    /// room. Any other pool does so by itself.
    pub fn drop_warm_cell(&self) -> bool {
        self.0.owner.is_current() && self.0.conversations.drop_oldest()
    }

    /// How busy it is now.
    pub fn usage(&self) -> PoolUsage {
        if self.0.owner.is_current() { self.0.backend.usage() } else { PoolUsage::default() }
    }

    /// Opens a fresh cell. Without `keep_waiting` it never waits, and gives `None` if it would have
    /// to.
    pub(crate) fn open(
        &self,
        request: CellRequest<'_>,
        keep_waiting: Option<CancelCheck<'_>>,
    ) -> Result<Option<Box<dyn Cell>>> {
        self.0.backend.open(request, keep_waiting)
    }

    pub(crate) fn owner(&self) -> Owner {
        self.0.owner
    }

    pub(crate) fn check_owner(&self) -> Result<()> {
        if self.0.owner.is_current() {
            return Ok(());
        }
        Err(Error::Usage("this pool belongs to the parent process; make one after the fork".into()))
    }
}

impl Inner {
    fn close(&self) {
        if self.owner.is_current() {
            self.conversations.close();
            self.backend.close();
            self.sources.flush();
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.close();
    }
}
