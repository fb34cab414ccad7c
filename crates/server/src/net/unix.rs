//! The Unix socket, under the name by which libpq finds it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{self, Path, PathBuf};

use nix::unistd::Uid;

/// A listening Unix socket. Dropping it removes its file.
pub struct UnixSocket {
    pub listener: UnixListener,
    pub path: PathBuf,
}

impl UnixSocket {
    pub fn bind(folder: &Path, port: u16) -> io::Result<UnixSocket> {
        let path = path::absolute(folder.join(format!(".s.PGSQL.{port}")))?;
        if is_stale(&path) {
            fs::remove_file(&path)?;
        }
        let socket = UnixSocket { listener: UnixListener::bind(&path)?, path };
        // As with TCP, anybody may connect. Logging in decides.
        fs::set_permissions(&socket.path, Permissions::from_mode(0o777))?;
        Ok(socket)
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        // If this fails, the next server finds the file stale and removes it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Returns whether the file is a socket that a killed server of this user has left.
fn is_stale(path: &Path) -> bool {
    let is_own_socket = |file: fs::Metadata| {
        file.file_type().is_socket() && file.uid() == Uid::effective().as_raw()
    };
    fs::symlink_metadata(path).is_ok_and(is_own_socket)
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}
