//! What can go wrong in a data folder. Every message names the file and the cause.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::tree::TreeId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The disk or the user's quota has no room left.
    #[error("could not {action} \"{}\": {cause}", file.display())]
    DiskFull { action: &'static str, file: PathBuf, cause: Arc<io::Error> },
    #[error("could not {action} \"{}\": {cause}", file.display())]
    Io { action: &'static str, file: PathBuf, cause: Arc<io::Error> },
    /// A file does not hold what was written to it and synced. `tree` names the tree that has the
    /// damaged page, if the page is in a tree of the base file.
    #[error("file \"{}\" is damaged: {reason}", file.display())]
    Damaged { file: PathBuf, reason: String, tree: Option<TreeId> },
    #[error("data folder \"{}\" is in use by another Tarn server or program", folder.display())]
    Locked { folder: PathBuf },
    /// The folder is not Tarn's, or has a format that this build does not know.
    #[error("cannot use \"{}\" as a data folder: {reason}", folder.display())]
    Format { folder: PathBuf, reason: String },
}

impl Error {
    pub(crate) fn io(action: &'static str, file: &Path, cause: io::Error) -> Error {
        let file = file.to_owned();
        let cause = Arc::new(cause);
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Error::DiskFull { action, file, cause }
            }
            _ => Error::Io { action, file, cause },
        }
    }
}
