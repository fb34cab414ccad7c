//! The parts of the lake of one data folder.

use crate::catalog::records::SnapshotId;
use foldhash::HashMap;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use tarn_mvcc::{CommitSeq, SpaceId};

use tarn_batch::BatchEngine;
use tarn_mvcc::Engine;
use tarn_sql::lake::Host;
use tarn_types::Result;

use crate::catalog::folders::Folders;
use crate::files::tables::Tables;
use crate::read::reader::Reader;
use crate::shared::link::Callbacks;
use crate::shared::links::Links;
use crate::write::writer::Writer;

pub struct Lake {
    pub folders: Arc<Folders>,
    pub links: Arc<Links>,
    pub reader: Reader,
    pub writer: Arc<Writer>,
    pub batch: BatchEngine<Tables>,
    pub engine: Arc<Engine>,
    /// By the space of each database's lake.
    pub progress: Mutex<HashMap<SpaceId, Progress>>,
}

/// How far the upkeep of a database's lake has come.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The newest lake snapshot at the last round.
    pub newest: SnapshotId,
    /// When the last full round began, and the newest lake snapshot and commit then.
    pub full: (Instant, SnapshotId, CommitSeq),
    /// The files of the tables that have not changed since this commit need nothing.
    pub examined: CommitSeq,
}

impl Lake {
    pub fn new(
        engine: &Arc<Engine>,
        folder: &Path,
        options: &tarn_sql::Options,
        callbacks: &'static dyn Callbacks,
    ) -> Result<Lake> {
        let folders = Arc::new(Folders::new(engine, folder)?);
        let links = Arc::new(Links::new(engine, folders.clone(), callbacks)?);
        let reader = Reader::new(engine, folders.clone(), options.memory);
        let writer = Arc::new(Writer::new(engine, reader.clone(), links.clone(), options.memory));
        let batch = BatchEngine::new(Tables(reader.clone()), options)?;
        Ok(Lake {
            folders,
            links,
            reader,
            writer,
            batch,
            engine: engine.clone(),
            progress: Mutex::default(),
        })
    }

    /// Returns the lake of a host's data folder. The layers below this one are handed the parts
    /// that they need.
    pub fn of(host: &Host) -> Result<&Lake> {
        host.lake()
    }
}
