//! The shapes of tools' results, which one session learns and later ones are told.

use std::collections::HashMap;

use crate::Store;
use crate::error::{Error, Fault};
use crate::sql::{Row, Transaction};

/// The most shapes that are read at once.
const MAX_READ: i64 = 2_000;

/// What is kept for one tool.
#[derive(Debug, Clone)]
pub struct ResultShape {
    /// Changes when the tool's signature does, after which the shape no longer counts.
    pub signature: String,
    /// The engine's JSON.
    pub shape: String,
}

impl Store {
    /// The shapes that were kept last, by the tool's name.
    pub fn result_shapes(&self) -> Result<HashMap<String, ResultShape>, Error> {
        let sql = "SELECT signature, shape, tool FROM result_shapes ORDER BY rowid DESC LIMIT ?";
        self.database.read(|db| {
            let rows = db.rows(sql, [MAX_READ], |row| Ok((row.get(2)?, shape_in(row)?)))?;
            Ok(rows.into_iter().collect())
        })
    }

    /// The shape of one tool's results, if it has one.
    pub fn result_shape(&self, tool: &str) -> Result<Option<ResultShape>, Error> {
        let sql = "SELECT signature, shape FROM result_shapes WHERE tool = ?";
        self.database.read(|db| db.first(sql, [tool], shape_in))
    }

    /// Replaces a tool's shape by the one that the recorded `run` showed, if the disk has room.
    pub fn keep_result_shape(&self, run: &str, tool: &str, it: &ResultShape) -> Result<(), Error> {
        let sql = "INSERT INTO result_shapes (tool, signature, run, shape) VALUES (?, ?, ?, ?)";
        // A new row gets a new `rowid`, by which the latest are found.
        let replace = |db: &Transaction| {
            db.run("DELETE FROM result_shapes WHERE tool = ?", [tool])?;
            db.run(sql, [tool, &it.signature, run, &it.shape])
        };
        self.database.write_if_room(replace).map(drop)
    }
}

fn shape_in(row: &Row<'_>) -> Result<ResultShape, Fault> {
    Ok(ResultShape { signature: row.get(0)?, shape: row.get(1)? })
}
