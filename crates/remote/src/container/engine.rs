//! The `docker` and `podman` commands: what they are asked, and what to tell a user when they fail.

use std::io::ErrorKind;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use sandcell_backend::{CancelCheck, Context, Error, Result, clip};

use super::ContainerOptions;
use super::process::{LastWords, wait};
use crate::stdio::VERSION;

/// How long an engine may take to answer a question, or to remove a container.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// The options of every container. Both engines take them all.
const RUN_OPTIONS: [&str; 14] = [
    // It gets nothing of the host's, and no privileges, whatever user its image names.
    "--network=none",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--user=10001:10001",
    // Cells' folders and the copies of mounts go to a nameless volume, which is removed with it.
    "--volume=/tmp",
    "--rm",
    // The streams carry users' data, so no log may keep them, and no bytes may act as keys.
    "--interactive",
    "--log-driver=none",
    "--detach-keys=",
    // Each cell has limits of its own, and Podman's default would bound the number of sessions.
    "--pids-limit=-1",
    // Only the user decides what is downloaded.
    "--pull=never",
    "--no-healthcheck",
    "--entrypoint=sandcell",
];

/// Both engines hand a container these variables unasked, and a proxy's URL may hold a password.
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "ftp_proxy", "all_proxy"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Engine {
    Docker,
    Podman,
}

/// Why an engine cannot be used.
#[derive(Debug)]
pub(super) enum Obstacle {
    NotInstalled,
    /// With what its command said.
    Stopped(String),
    /// With the image's name.
    NoImage(String),
}

/// Refuses a text that cannot name an image, and that a command might read as something else.
pub fn check_image_name(image: &str) -> Result<()> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "._-/:@".contains(it);
    let begins_well = image.starts_with(|it: char| it.is_ascii_alphanumeric());
    if begins_well && image.len() <= 512 && image.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{:?} is not the name of an image; write one such as \"sandcell\" or \
         \"team/sandcell:{VERSION}\"",
        clip(image, 100)
    )))
}

/// The command of the first engine that is running.
pub fn running_engine(keep_waiting: CancelCheck<'_>) -> Result<&'static str> {
    let mut obstacles = Vec::new();
    for engine in Engine::ALL {
        match engine.obstacle(None, keep_waiting)? {
            Some(obstacle) => obstacles.push((engine, obstacle)),
            None => return Ok(engine.name()),
        }
    }
    Err(explain(&obstacles))
}

/// The error for engines that have all failed. It says what to run for each one that is installed.
pub(super) fn explain(obstacles: &[(Engine, Obstacle)]) -> Error {
    let advice = obstacles.iter().filter_map(|(engine, obstacle)| {
        let name = engine.name();
        match obstacle {
            Obstacle::NotInstalled => None,
            Obstacle::Stopped(said) => {
                Some(format!("{name} does not answer; {}. It said: {said}", engine.how_to_start()))
            }
            Obstacle::NoImage(image) => {
                Some(format!("{name} has no image {image}; {}", engine.how_to_get(image)))
            }
        }
    });
    let advice = advice.collect::<Vec<_>>().join("\n");
    if obstacles.iter().any(|(_, it)| matches!(it, Obstacle::NoImage(_))) {
        return Error::Template(advice);
    }
    if !advice.is_empty() {
        return Error::Isolation(advice);
    }
    let install = match std::env::consts::OS {
        "macos" => "`brew install podman && podman machine init --now`",
        "windows" => "`winget install RedHat.Podman` and then `podman machine init --now`",
        _ => "`sudo apt-get install podman`",
    };
    Error::Isolation(format!(
        "cells in a container need the docker or podman command, and neither is on the PATH; \
         install one, for example with {install}"
    ))
}

impl Engine {
    /// In the order in which they are tried.
    pub(super) const ALL: [Self; 2] = [Self::Docker, Self::Podman];

    fn name(self) -> &'static str {
        match self {
            Self::Docker => "docker",
            Self::Podman => "podman",
        }
    }

    /// Starts its command apart from the host's terminal, so that Ctrl-C reaches only the host.
    /// Gives `None` if it is not installed.
    fn spawn(self, arguments: &[&str], streams: fn() -> Stdio) -> Result<Option<Child>> {
        let mut command = Command::new(self.name());
        command.args(arguments).stdin(streams()).stdout(streams()).stderr(Stdio::piped());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        {
            const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
            const CREATE_NO_WINDOW: u32 = 0x800_0000;
            let flags = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
            std::os::windows::process::CommandExt::creation_flags(&mut command, flags);
        }
        match command.spawn() {
            // A folder on the PATH that cannot be read also makes a missing command seem forbidden.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Ok(None)
            }
            child => child.map(Some).context("start the container engine's command"),
        }
    }

    /// Starts a container called `name`, with pipes to its streams.
    pub(super) fn run(self, name: &str, options: &ContainerOptions) -> Result<Option<Child>> {
        let name = format!("--name={name}");
        let runtime = options.runtime.as_ref().map(|it| format!("--runtime={it}"));
        let proxies = PROXY_VARIABLES.iter().flat_map(|it| [it.to_string(), it.to_uppercase()]);
        let emptied: Vec<_> = proxies.map(|it| format!("--env={it}=")).collect();
        let mut arguments = vec!["run", &name];
        arguments.extend(emptied.iter().map(String::as_str));
        arguments.extend(RUN_OPTIONS.into_iter().chain(runtime.as_deref()));
        arguments.extend(["--", &options.image, "serve", "--stdio"]);
        self.spawn(&arguments, Stdio::piped)
    }

    /// Ends a container at once and removes it, if it still exists.
    pub(super) fn remove(self, name: &str) {
        // Podman's `rm` would first give it ten seconds to stop.
        for arguments in [&["kill", name][..], &["rm", "--force", "--volumes", name]] {
            let _ = self.ask(arguments, &mut || true);
        }
    }

    /// Runs a short command. If it fails, gives what would stand in the way of any other.
    fn ask(self, arguments: &[&str], keep_waiting: CancelCheck<'_>) -> Result<Option<Obstacle>> {
        let Some(mut child) = self.spawn(arguments, Stdio::null)? else {
            return Ok(Some(Obstacle::NotInstalled));
        };
        let (said, mut is_wanted) = (LastWords::of(&mut child), true);
        let give_up = Instant::now() + ANSWER_TIMEOUT;
        let succeeded = wait(&mut child, &mut || {
            is_wanted = keep_waiting();
            is_wanted && Instant::now() < give_up
        });
        is_wanted.then_some(()).ok_or(Error::Interrupted)?;
        Ok((!succeeded).then(|| Obstacle::Stopped(said.text())))
    }

    /// What keeps it from running `image`, or any image, if anything does.
    pub(super) fn obstacle(
        self,
        image: Option<&str>,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<Option<Obstacle>> {
        // Each command's `version` also asks its server, if it has one.
        match (self.ask(&["version"], keep_waiting)?, image) {
            (None, Some(image)) => {
                let failed = self.ask(&["image", "inspect", "--", image], keep_waiting)?;
                Ok(failed.map(|_| Obstacle::NoImage(image.into())))
            }
            (obstacle, _) => Ok(obstacle),
        }
    }

    fn how_to_start(self) -> &'static str {
        match (self, std::env::consts::OS) {
            (Self::Docker, "linux") => "start it with `sudo systemctl start docker`",
            (Self::Docker, _) => "start it with `docker desktop start`",
            (Self::Podman, "linux") => "find out why with `podman info`",
            (Self::Podman, _) => "start it with `podman machine start`",
        }
    }

    fn how_to_get(self, image: &str) -> String {
        let build = format!("build it with `sandcell image build --tag {image} [PACKAGE ...]`");
        if !image.contains('/') || image.starts_with("localhost/") {
            return build;
        }
        format!("download it with `{} pull {image}`, or {build}", self.name())
    }

    /// The error for an image that `has` something other than this version of sandcell.
    pub(super) fn wrong_image(image: &str, has: &str) -> Error {
        Error::Template(format!(
            "the image {image} {has}, and this is sandcell {VERSION}; use an image of this \
             version, or build it again with `sandcell image build --tag {image} [PACKAGE ...]`"
        ))
    }

    /// The error for a container that ended without a greeting, though the engine has its image.
    pub(super) fn could_not_run(self, options: &ContainerOptions, said: &str) -> Error {
        let (name, image) = (self.name(), &options.image);
        let failed = format!("{name} could not run sandcell in the image {image}: {said}");
        match &options.runtime {
            Some(runtime) => Error::Isolation(format!(
                "{failed}\nCheck that the runtime {runtime:?} is installed, and that {name} knows \
                 it: `{name} run --rm --runtime {} --entrypoint sandcell {image} --version`.",
                clip(runtime, 200)
            )),
            // runc and crun both use these words for a program that is missing.
            None if said.contains("not found") => Error::Template(format!(
                "{failed}\nIf the image lacks sandcell, make one that has it with \
                 `sandcell image build --base {image} --tag NAME`."
            )),
            None => Error::Template(format!(
                "{failed}\nCheck that {name} can run the image at all: \
                 `{name} run --rm --entrypoint sandcell {image} --version`."
            )),
        }
    }
}
