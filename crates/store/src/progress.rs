//! Writing what a run has done so far, for those who watch it and in case its host dies.

use crate::database::Survives;
use crate::error::Error;
use crate::payload::{Allowance, clip, sha256};
use crate::sql::params;
use crate::{CallRecord, MAX_PAYLOAD, RunStart, Store, micros};

/// What has happened in a run since its progress was last written.
#[derive(Debug, Default)]
pub struct Progress<'a> {
    /// The calls that have ended.
    pub ended: Vec<CallRecord<'a>>,
    /// The calls that have begun to run, or to wait for a person. Such a wait has no duration yet.
    pub begun: Vec<CallRecord<'a>>,
    /// All of its standard output and standard error, if either has grown.
    pub output: Option<[&'a str; 2]>,
}

impl Store {
    /// Records a run as `running`, with its progress. If its end has been recorded, that stays.
    pub fn record_progress(&self, run: &RunStart, progress: &Progress<'_>) -> Result<(), Error> {
        self.database.write(Survives::Little, |db| {
            let (seq, is_new) = self.begin(db, run, || sha256(&run.inputs))?;
            let running = "SELECT 1 FROM runs WHERE seq = ? AND verdict = 'running'";
            if !db.exists(running, [seq])? {
                return Ok(());
            }
            let mut room = Allowance::new(self.payloads);
            for call in &progress.ended {
                self.put_call(db, seq, call, &mut room)?;
            }
            for call in &progress.begun {
                // A row that is there already may be the newer, and say that the call has run.
                let arguments = call.arguments.unwrap_or_default();
                db.run(
                    "INSERT INTO calls (run, position, tool, start, duration, outcome, is_request,
                         arguments_size, result_size, arguments, approval_start, queue_duration)
                     VALUES (?, ?, ?, ?, 0, ?, ?, ?, 0, ?, ?, ?) ON CONFLICT DO NOTHING",
                    params![
                        seq,
                        call.index as i64,
                        call.tool,
                        micros(call.start),
                        call.outcome,
                        call.is_request,
                        arguments.len() as i64,
                        room.value(arguments),
                        call.approval.map(|(start, _)| micros(start)),
                        call.queue_duration.map(micros),
                    ],
                )?;
            }
            if let Some(streams) = progress.output.filter(|_| self.payloads) {
                let [stdout, stderr] = streams.map(|text| clip(text, MAX_PAYLOAD));
                db.run(
                    "UPDATE runs SET stdout = ?, stderr = ? WHERE seq = ?",
                    params![stdout, stderr, seq],
                )?;
            }
            if is_new {
                self.locks.hold(db, &run.id)?;
            }
            Ok(())
        })
    }
}
