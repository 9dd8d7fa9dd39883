//! What a client asks of a server between runs, and the waits for the answers.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use sandcell_backend::files::File;
use sandcell_backend::{CancelCheck, Cell, Exit, Status, clip};

use super::{IN_TRANSIT, RemoteCell};
use crate::remount;
use crate::transfer::{self, FileReceiver};
use crate::wire::{CHUNK, CollectError, FromRelay, Refusal, ToRelay, WINDOW};

/// How long the server may stay silent while it works on a cell's files.
const FILE_WORK_TIMEOUT: Duration = Duration::from_secs(60);
/// How often a mount is sent if its files change on the way.
const REMOUNT_ATTEMPTS: usize = 3;
/// The most status messages that may come before an answer. Each extends the timeout, so a server
/// could otherwise stall us for ever.
const MAX_STATUS_MESSAGES: usize = WINDOW / CHUNK + 2;

impl RemoteCell {
    /// Waits for the next message that is not a status message.
    fn wait(&mut self, keep_waiting: CancelCheck<'_>) -> io::Result<(FromRelay, Vec<u8>)> {
        for _ in 0..MAX_STATUS_MESSAGES {
            let (message, body) = match self.link.receive(keep_waiting) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    return Err(self.link.cut("the client stopped waiting"));
                }
                frame => frame?,
            };
            if let Some(message) = self.handle_status(message) {
                return Ok((message, body));
            }
        }
        Err(self.unexpected_message())
    }

    pub(super) fn await_survey(
        &mut self,
        keep_waiting: CancelCheck<'_>,
    ) -> io::Result<(Status, Option<Exit>)> {
        let mut files = FileReceiver::new(self.spool.clone(), self.limits.disk);
        let most = self.link.received() + IN_TRANSIT + self.limits.value;
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        loop {
            match self.wait(keep_waiting)? {
                (FromRelay::Ended(..) | FromRelay::Finished(..), _) if self.running => {
                    self.running = false;
                }
                // The client ended the run first, so skip the frames that were already on their
                // way.
                _ if self.running && self.link.received() < most => {}
                (FromRelay::File(message), body) if !self.running => {
                    if let Err(error) = files.take(message, &body) {
                        return Err(self.refuse_files(&error));
                    }
                }
                (FromRelay::Survey(status, exit, collect_error), _) if !self.running => {
                    self.files = Some(match collect_error {
                        None => Ok(files),
                        Some(CollectError::PastTheLimit) => Err(ErrorKind::QuotaExceeded.into()),
                        Some(CollectError::Other(why)) => Err(io::Error::other(clip(&why, 500))),
                    });
                    return Ok((status, exit));
                }
                _ => return Err(self.unexpected_message()),
            }
        }
    }

    /// Sends a request and waits for the answer. Returns whether the server did as it was asked.
    pub(super) fn ask(&mut self, message: &ToRelay) -> bool {
        self.send(message);
        self.await_answer(&mut || true)
    }

    fn await_answer(&mut self, keep_waiting: CancelCheck<'_>) -> bool {
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        let until = Instant::now() + FILE_WORK_TIMEOUT;
        match self.wait(&mut || Instant::now() < until && keep_waiting()) {
            Ok((FromRelay::Done(done), _)) => return done,
            Ok(_) => drop(self.unexpected_message()),
            Err(_) => {}
        }
        self.dead = true;
        false
    }

    /// Sends a mount again, if it has changed.
    pub(super) fn send_mount(
        &mut self,
        name: &str,
        path: &Path,
        keep_waiting: CancelCheck<'_>,
    ) -> Result<(), String> {
        for _ in 0..REMOUNT_ATTEMPTS {
            let Some(upload) = self.mounts.changes(name, path, keep_waiting)? else {
                return Ok(());
            };
            if self.is_server_old {
                return Err("the server is too old to take changes".into());
            }
            if !self.ask(&ToRelay::Remount(upload.offer())) {
                return Err(self.unexpected_message().to_string());
            }
            match remount::send(&upload, &mut self.link, keep_waiting) {
                Ok(Ok(())) => {
                    self.mounts.note_sent(&upload);
                    return Ok(());
                }
                Ok(Err(Refusal::Changed(_))) => {}
                Ok(Err(refusal)) => {
                    return Err(format!(
                        "the server says that {}",
                        clip(&refusal.to_string(), 300)
                    ));
                }
                Err(error) => return Err(self.link.cut(&error.to_string()).to_string()),
            }
        }
        Err("its files kept changing while they were sent".into())
    }

    pub(super) fn send_upload(
        &mut self,
        name: &str,
        file: &File,
        keep_waiting: CancelCheck<'_>,
    ) -> io::Result<()> {
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        self.send(&ToRelay::Upload(name.into(), file.size()));
        let send = |message, body| self.link.stream(&ToRelay::File(message), body, keep_waiting);
        if let Err(error) = transfer::send_data(file, send) {
            return Err(self.link.cut(&error.to_string()));
        }
        match self.await_answer(keep_waiting) {
            true => Ok(()),
            false => Err(io::Error::other("the server could not take it")),
        }
    }

    /// Whether the cell could not fork. Without `keep_waiting`, it is `None` until that is known.
    pub(super) fn await_fork_report(
        &mut self,
        mut keep_waiting: Option<CancelCheck<'_>>,
    ) -> Option<bool> {
        self.link.set_timeout(FILE_WORK_TIMEOUT);
        for _ in 0..MAX_STATUS_MESSAGES {
            if self.is_dead() || !self.forks.is_answer_due() {
                return Some(self.forks.cannot_fork() && !self.dead);
            }
            match self.link.receive(keep_waiting.as_mut()?).map(|(it, _)| self.handle_status(it)) {
                Ok(None) => {}
                Ok(Some(_)) => break,
                Err(_) => return Some(false),
            }
        }
        self.unexpected_message();
        Some(false)
    }
}
