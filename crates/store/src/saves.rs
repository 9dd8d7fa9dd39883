//! The saves of conversations, and the chunks that they are made of.
//!
//! The store reads neither. A save's chunks are written first, in as many transactions as that
//! takes, and its row last, so a reader finds a whole save or none.

use crate::database::Survives;
use crate::error::{Error, Fault};
use crate::sql::{Row, Transaction, params};
use crate::{HeldConversation, Store};

/// How many of a conversation's saves are kept. Each new one deletes the oldest.
const SAVES_KEPT: i64 = 50;
/// The bytes written in one transaction, so that other processes get their turn to write.
const BATCH: usize = 4 << 20;
const COLUMNS: &str = "number, first_run, last_run, size, manifest";

/// The name of a chunk.
pub(crate) type Hash = [u8; 32];

/// One save of a conversation.
#[derive(Debug, Clone)]
pub struct Save {
    /// Counts from 1.
    pub number: i64,
    /// The position of the first run that no earlier save holds.
    pub first_run: i64,
    /// The position of the last run that it holds.
    pub last_run: i64,
    /// The bytes of its variables and files.
    pub size: i64,
    /// What lists its chunks.
    pub manifest: Vec<u8>,
}

impl HeldConversation {
    /// Adds a save, which is made of `chunks`. Only those that are new to the conversation are `read`.
    pub fn save(
        &self,
        save: &Save,
        chunks: &[Hash],
        read: impl Fn(&Hash) -> Result<Vec<u8>, Error>,
    ) -> Result<(), Error> {
        let database = &self.store.database;
        let claim = |db: &Transaction| {
            self.check(db)?;
            let mut missing = Vec::new();
            for hash in chunks {
                if !renew_use(db, &self.id, save.number, hash)? {
                    missing.push(hash);
                }
            }
            Ok(missing)
        };
        let mut missing = database.write(Survives::ProcessDeath, claim)?.into_iter().peekable();
        loop {
            // Reading is done while others can still write.
            let (mut batch, mut size) = (Vec::new(), 0);
            while let Some(hash) = missing.next_if(|_| size < BATCH) {
                let content = read(hash)?;
                size += content.len();
                batch.push((hash, content));
            }
            let is_last = missing.peek().is_none();
            let survives = if is_last { Survives::PowerLoss } else { Survives::ProcessDeath };
            database.write(survives, |db| {
                self.check(db)?;
                for (hash, content) in &batch {
                    // Another conversation's copy is shared, and mended if it has been damaged.
                    let sql = "INSERT INTO chunks (hash, content) VALUES (?, ?)
                               ON CONFLICT (hash) DO UPDATE SET content = excluded.content
                               WHERE chunks.content != excluded.content";
                    db.run(sql, params![hash, content])?;
                    add_use(db, &self.id, save.number, hash)?;
                }
                if is_last { add_and_prune(db, &self.id, save) } else { Ok(()) }
            })?;
            if is_last {
                return Ok(());
            }
        }
    }

    pub(crate) fn check(&self, db: &Transaction) -> Result<(), Fault> {
        check_holder(db, &self.id, self.owner())
    }
}

/// Fails if another session has taken the conversation from `owner`, as one can if that loses its lock.
pub(crate) fn check_holder(db: &Transaction, conversation: &str, owner: &str) -> Result<(), Fault> {
    if db.exists("SELECT 1 FROM conversations WHERE id = ? AND owner = ?", [conversation, owner])? {
        return Ok(());
    }
    let cause = db.dialect(
        "the locks beside the store were deleted",
        "this one had lost its connection to the store",
    );
    let why =
        format!("another session has taken the conversation over, because {cause}; open it again");
    Err(Error::Store(why).into())
}

impl Store {
    /// The number of a conversation's last save, which may be 0, or `None` if it has been forgotten.
    pub fn last_save(&self, conversation: &str) -> Result<Option<i64>, Error> {
        let sql = "SELECT coalesce((SELECT max(number) FROM saves WHERE conversation = id), 0)
                   FROM conversations WHERE id = ?";
        self.database.read(|db| db.first(sql, [conversation], |row| row.get(0)))
    }

    /// The bytes that are stored under a hash, which the caller must check.
    pub fn chunk(&self, hash: &Hash) -> Result<Option<Vec<u8>>, Error> {
        self.database.read(|db| {
            db.first("SELECT content FROM chunks WHERE hash = ?", [hash], |row| row.get(0))
        })
    }
}

pub(crate) fn last(db: &Transaction, conversation: &str) -> Result<Option<Save>, Fault> {
    let sql =
        format!("SELECT {COLUMNS} FROM saves WHERE conversation = ? ORDER BY number DESC LIMIT 1");
    db.first(&sql, [conversation], save_in)
}

/// The first save that holds the run at `position`. `name` is the conversation's.
pub(crate) fn holding(
    db: &Transaction,
    id: &str,
    position: i64,
    name: &str,
) -> Result<Save, Fault> {
    let sql = format!(
        "SELECT {COLUMNS} FROM saves WHERE conversation = ? AND ? BETWEEN first_run AND last_run"
    );
    let save = db.first(&sql, params![id, position], save_in)?;
    let why = || {
        format!(
            "the conversation {name:?} has no save that holds that run: only its last {SAVES_KEPT} \
             saves are kept, and a process may have ended before it saved; branch from a later run"
        )
    };
    save.ok_or_else(|| Error::Usage(why()).into())
}

/// Makes another conversation's save the first of this one, sharing its chunks.
pub(crate) fn begin_branch(
    db: &Transaction,
    id: &str,
    save: &Save,
    chunks: &[Hash],
) -> Result<(), Fault> {
    let save = Save { number: 1, first_run: save.last_run + 1, ..save.clone() };
    chunks.iter().try_for_each(|hash| add_use(db, id, save.number, hash))?;
    add_and_prune(db, id, &save)
}

/// Notes that a save has a chunk, if the conversation already uses that. Returns whether it does.
fn renew_use(db: &Transaction, conversation: &str, save: i64, hash: &Hash) -> Result<bool, Fault> {
    let sql = "UPDATE chunk_uses SET save = ?
         WHERE conversation = ? AND chunk = (SELECT seq FROM chunks WHERE hash = ?)";
    Ok(db.count_changes(sql, params![save, conversation, hash])? == 1)
}

/// Notes that a save has a chunk, if the store has that.
fn add_use(db: &Transaction, conversation: &str, save: i64, hash: &Hash) -> Result<(), Fault> {
    let sql = "INSERT INTO chunk_uses (conversation, chunk, save) SELECT ?, seq, ? FROM chunks WHERE hash = ?
         ON CONFLICT (conversation, chunk) DO UPDATE SET save = excluded.save";
    db.run(sql, params![conversation, save, hash])
}

fn add_and_prune(db: &Transaction, conversation: &str, save: &Save) -> Result<(), Fault> {
    let Save { number, first_run, last_run, size, manifest } = save;
    // The holder uses a number again if it never heard that its last save had been committed.
    db.run(
        "DELETE FROM saves WHERE conversation = ? AND number = ?",
        params![conversation, number],
    )?;
    db.run(
        &format!("INSERT INTO saves (conversation, time, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"),
        params![conversation, db.now(), number, first_run, last_run, size, manifest],
    )?;
    for sql in [
        "DELETE FROM saves WHERE conversation = ? AND number <= ?",
        "DELETE FROM chunk_uses WHERE conversation = ? AND save <= ?",
    ] {
        db.run(sql, params![conversation, number - SAVES_KEPT])?;
    }
    Ok(())
}

fn save_in(row: &Row<'_>) -> Result<Save, Fault> {
    let (number, first_run, last_run, size, manifest) = row.try_into()?;
    Ok(Save { number, first_run, last_run, size, manifest })
}
