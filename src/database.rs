//! Opening, serving and closing a data folder.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tarn_server::Listener;
use tarn_sql::Cluster;
use tarn_types::err;

use crate::{Connection, Error, Result};

/// The role and the database that a new folder gets.
const DEFAULT_NAME: &str = "postgres";

/// How to open a [`Database`].
#[derive(Clone, Default)]
pub struct Options(tarn_sql::Options);

impl Options {
    /// Sets the memory budget in bytes. The default is 2 GiB and the least is 16 MiB.
    #[must_use]
    pub fn memory(mut self, bytes: usize) -> Self {
        self.0.memory = bytes;
        self
    }
}

/// An open data folder. Threads can share it, and each make its own [`Connection`].
///
/// The folder stays open, and locked against other processes, until this and all its connections
/// and servers are dropped.
pub struct Database {
    /// Each connection and server holds a clone, so that `close` can tell whether any is left.
    cluster: Arc<Cluster>,
}

impl Database {
    /// Opens a data folder, and creates it if it does not exist.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(folder, &Options::default())
    }

    /// Like [`open`](Self::open), with options.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// let options = tarn::Options::default().memory(64 << 20);
    /// let database = tarn::Database::open_with(&folder, &options)?;
    /// database.close()?;
    /// # Ok(()) }
    /// ```
    pub fn open_with(folder: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let options = tarn_sql::Options { lake: crate::LAKE, ..options.0 };
        let cluster = Cluster::open(folder.as_ref(), &options).map_err(Error)?;
        Ok(Self { cluster: Arc::new(cluster) })
    }

    /// Starts a session in the folder's database `postgres`.
    pub fn connect(&self) -> Result<Connection> {
        let session = self.cluster.connect(DEFAULT_NAME, DEFAULT_NAME, &[]).map_err(Error)?;
        Ok(Connection::new(session, self.cluster.clone()))
    }

    /// Serves PostgreSQL's protocol on background threads, until the [`Server`] is dropped.
    ///
    /// Clients need no password, so only a loopback address is accepted. Port 0 picks a free port.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let database = tarn::Database::open(&folder)?;
    /// let server = database.serve("127.0.0.1:0".parse()?)?;
    /// println!("psql postgresql://postgres@{}", server.address());
    /// # Ok(()) }
    /// ```
    pub fn serve(&self, address: SocketAddr) -> Result<Server> {
        let listener = Listener::bind(address).map_err(Error)?;
        let server = listener.serve(Cluster::clone(&self.cluster)).map_err(Error)?;
        Ok(Server { server, _cluster: self.cluster.clone() })
    }

    /// Closes the folder as dropping would, but reports a failure.
    ///
    /// While a connection or a server is left this fails with SQLSTATE `55006`, and the folder
    /// closes when the last of them is dropped.
    pub fn close(self) -> Result<()> {
        let in_use = || err!(OBJECT_IN_USE, "the database still has a connection or a server");
        Arc::into_inner(self.cluster).ok_or_else(in_use).and_then(|it| it.close()).map_err(Error)
    }
}

/// A running server. Dropping it disconnects its clients and rolls back their transactions.
#[must_use = "the server stops when it is dropped"]
pub struct Server {
    server: tarn_server::Server,
    _cluster: Arc<Cluster>,
}

impl Server {
    /// The address that clients connect to.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Options").field("memory", &self.0.memory).finish()
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Database").finish_non_exhaustive()
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Server").field("address", &self.address()).finish()
    }
}
