//! Writing runs.

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::payload::{Allowance, MAX_CODE, clip, label, sha256};
use crate::sql::{Transaction, params};
use crate::{CallRecord, MAX_PAYLOAD, RunEnd, RunStart, Store, audit, micros, tasks, timestamp};
use crate::{Staged, pauses, saves};

impl Store {
    /// Puts a call on the disk before it runs. `approved` is an approver's answer, if one was asked.
    pub fn record_intent(
        &self,
        run: &RunStart,
        call: &CallRecord<'_>,
        approved: Option<bool>,
    ) -> Result<(), Error> {
        self.database.write(Survives::PowerLoss, |db| {
            let (seq, is_new) = self.begin(db, run, || sha256(&run.inputs))?;
            self.put_call(db, seq, call, &mut Allowance::new(self.payloads))?;
            if let Some(approved) = approved {
                audit::answer(db, &run.id, call, approved)?;
            }
            if is_new {
                self.locks.hold(db, &run.id)?;
            }
            Ok(())
        })
    }

    /// Records a finished run and its proposals, all or nothing, and gives the time of that.
    pub fn record_run(&self, run: &RunStart, end: RunEnd<'_>) -> Result<i64, Error> {
        let recorded = self.put_run(run, end);
        self.locks.release(&run.id);
        recorded
    }

    fn put_run(&self, run: &RunStart, end: RunEnd<'_>) -> Result<i64, Error> {
        // Hashing is slow, so it is done while other processes can still write.
        let (inputs_hash, value_hash) = (sha256(&run.inputs), sha256(end.value));
        let most = self.max_file_size;
        let mut room = Allowance::for_files(self.payloads, most);
        let files = (end.files.into_iter())
            .map(|file| Ok((file.path, file.size, room.file(file, most)?)))
            .collect::<Result<Vec<_>, Fault>>()
            .map_err(|fault| fault.at(self.database.path()))?;
        let images: Vec<_> =
            end.images.iter().map(|png| (png.len(), room.image(png, most))).collect();
        let text = |text| self.payloads.then(|| clip(text, MAX_PAYLOAD));

        let survives = if end.proposals.is_empty() && end.pause.is_none() {
            Survives::ProcessDeath
        } else {
            Survives::PowerLoss
        };
        self.database.write(survives, |db| {
            let (seq, is_new) = self.begin(db, run, || inputs_hash.clone())?;
            // A run that has no row yet has made no consequential call.
            if is_new && end.proposals.is_empty() && files.is_empty() && run.position.is_none() {
                db.commit_lazily()?;
            }
            db.run(
                "UPDATE runs SET owner = NULL, duration = ?, verdict = ?, error_class = ?,
                     state = ?, error = ?, traceback = ?, stdout = ?, stderr = ?, reply = ?,
                     value_size = ?, value_sha256 = ?, value = ?,
                     check_duration = ?, verification_start = ?, verification_duration = ?
                 WHERE seq = ?",
                params![
                    micros(end.duration),
                    end.verdict,
                    end.error_class.map(label),
                    end.state,
                    end.error.and_then(text),
                    text(end.traceback),
                    text(end.stdout),
                    text(end.stderr),
                    end.reply.and_then(text),
                    end.value.len() as i64,
                    value_hash,
                    Allowance::new(self.payloads).value(end.value),
                    end.check.map(micros),
                    end.verification.map(|(start, _)| micros(start)),
                    end.verification.map(|(_, duration)| micros(duration)),
                    seq,
                ],
            )?;
            let mut room = Allowance::new(self.payloads);
            for call in &end.calls {
                self.put_call(db, seq, call, &mut room)?;
            }
            for (path, size, (hash, content)) in &files {
                let path = path.as_os_str().as_encoded_bytes();
                db.run(
                    "INSERT INTO files VALUES (?, ?, ?, ?, ?)",
                    params![seq, path, *size as i64, hash, content],
                )?;
            }
            for (position, (size, (hash, content))) in (0_i64..).zip(&images) {
                db.run(
                    "INSERT INTO images VALUES (?, ?, ?, ?, ?)",
                    params![seq, position, *size as i64, hash, content],
                )?;
            }
            end.provenance.iter().try_for_each(|it| crate::sources::record(db, seq, it))?;
            let now = db.now();
            let reached =
                [("staged", !end.proposals.is_empty()), ("answered", end.reply.is_some())];
            for (name, _) in reached.into_iter().filter(|(_, reached)| *reached) {
                tasks::mark(db, run.task.as_deref(), Some(&run.id), name, now)?;
            }
            for staged in end.proposals {
                put_proposal(db, &run.id, staged, now)?;
            }
            for (proposal, content) in &end.documents {
                crate::documents::keep(db, proposal, content)?;
            }
            if run.position.is_some() {
                pauses::record(db, (&run.id, &run.session), end.pause)?;
            }
            Ok(now)
        })
    }

    /// The run's row, and whether it had to be added.
    pub(crate) fn begin(
        &self,
        db: &Transaction,
        run: &RunStart,
        inputs_hash: impl FnOnce() -> Option<String>,
    ) -> Result<(i64, bool), Fault> {
        // A session that has lost its conversation must add nothing to it, nor make any more calls.
        run.holder.iter().try_for_each(|owner| saves::check_holder(db, &run.session, owner))?;
        if let Some(seq) =
            db.first("SELECT seq FROM runs WHERE id = ?", [&run.id], |it| it.get(0))?
        {
            return Ok((seq, false));
        }
        let seq = db.insert(
            "INSERT INTO runs (id, owner, session, started, verdict, payloads, code, policy,
                 inputs_size, inputs_sha256, inputs, task, position)
             VALUES (?1, ?1, ?, ?, 'running', ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                run.id,
                run.session,
                timestamp(run.started) + db.skew(),
                self.payloads,
                clip(&run.code, MAX_CODE),
                run.policy,
                run.inputs.len() as i64,
                inputs_hash(),
                Allowance::new(self.payloads).value(&run.inputs),
                run.task,
                run.position,
            ],
        )?;
        Ok((seq, true))
    }

    pub(crate) fn put_call(
        &self,
        db: &Transaction,
        run: i64,
        call: &CallRecord<'_>,
        room: &mut Allowance,
    ) -> Result<(), Fault> {
        let arguments = call.arguments.unwrap_or_default();
        db.run(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT (run, position) DO UPDATE
             SET start = excluded.start, duration = excluded.duration,
                 outcome = excluded.outcome, error = excluded.error,
                 result_size = CASE WHEN calls.result_size > excluded.result_size
                     THEN calls.result_size ELSE excluded.result_size END,
                 result = coalesce(excluded.result, calls.result),
                 approval_start = excluded.approval_start,
                 approval_duration = excluded.approval_duration,
                 queue_duration = excluded.queue_duration,
                 arguments_size = CASE WHEN calls.arguments_size > excluded.arguments_size
                     THEN calls.arguments_size ELSE excluded.arguments_size END,
                 arguments = coalesce(calls.arguments, excluded.arguments)",
            params![
                run,
                call.index as i64,
                call.tool,
                micros(call.start),
                micros(call.duration),
                call.outcome,
                call.error.map(|error| self.exception(error)),
                arguments.len() as i64,
                call.result_size as i64,
                room.value(arguments),
                room.value(call.result.unwrap_or_default()),
                call.is_request,
                call.approval.map(|(start, _)| micros(start)),
                call.approval.map(|(_, duration)| micros(duration)),
                call.queue_duration.map(micros),
            ],
        )?;
        Ok(())
    }
}

pub(crate) fn put_proposal(
    db: &Transaction,
    run: &str,
    staged: &Staged,
    now: i64,
) -> Result<(), Fault> {
    db.run(
        "INSERT INTO proposals (id, run, tool, staged, status, schema,
                         arguments_sha256, arguments, sent, rule)
                     VALUES (?, ?, ?, ?, 'pending', ?, ?, ?, ?, ?)",
        params![
            staged.id,
            run,
            staged.tool,
            now,
            staged.schema,
            sha256(&staged.arguments).unwrap_or_default(),
            staged.arguments,
            staged.sent,
            staged.rule,
        ],
    )?;
    audit::proposal(db, &staged.id, "script", "staged", None)
}
