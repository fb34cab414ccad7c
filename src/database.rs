//! Opening, serving and closing a data folder.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tarn_server::Listener;
use tarn_sql::{Cluster, Purpose};
use tarn_types::err;
use tempfile::TempDir;

use crate::connection::Connection;
use crate::error::{Error, Result};
use crate::folder::OpenFolder;
use crate::read::{Point, Read};
use crate::write::Transaction;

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

    fn open(&self, folder: &Path) -> Result<Cluster> {
        Cluster::open(folder, &tarn_sql::Options { lake: crate::LAKE, ..self.0.clone() })
            .map_err(Error::of)
    }
}

/// An open data folder. Any number of threads can share it, to read and to write.
///
/// The folder stays open, and locked against other processes, until this and all its connections
/// and servers are dropped.
pub struct Database {
    /// Each connection and server holds a clone, so that `close` can tell whether any is left.
    folder: Arc<OpenFolder>,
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
        Ok(Self { folder: Arc::new(OpenFolder::new(options.open(folder.as_ref())?, None)) })
    }

    /// Makes a new database in a temporary folder, which is removed when it closes.
    pub fn temporary() -> Result<Self> {
        let folder = TempDir::with_prefix("tarn-").map_err(|cause| {
            Error::of(err!(IO_ERROR, "could not make a temporary folder: {cause}"))
        })?;
        let cluster = Options::default().open(folder.path())?;
        Ok(Self { folder: Arc::new(OpenFolder::new(cluster, Some(folder))) })
    }

    /// Runs `work` on a snapshot of all that has been committed. It keeps no write waiting, except
    /// for DDL on a table that it has queried.
    pub fn read<T>(&self, work: impl FnOnce(&Read) -> Result<T>) -> Result<T> {
        self.folder
            .operate(Purpose::Read(None), |operation, view| work(&Read::new(operation, view)))
    }

    /// Runs `work` on the database as it was at a point. If that is too old, the SQLSTATE is `72000`.
    ///
    /// ```
    /// # let database = tarn::Database::temporary()?;
    /// let mut connection = database.connect()?;
    /// connection.run("CREATE TABLE drafts AS SELECT 'first' AS body")?;
    /// connection.run("SELECT tarn.create_snapshot('before')")?;
    /// connection.run("DROP TABLE drafts")?;
    ///
    /// let row = database.read_at(tarn::Point::Name("before"), |read| read.query_one("TABLE drafts", &[]))?;
    /// assert_eq!(row.get::<&str>("body")?, "first");
    /// # Ok::<(), tarn::Error>(())
    /// ```
    pub fn read_at<T>(&self, point: Point, work: impl FnOnce(&Read) -> Result<T>) -> Result<T> {
        self.folder.operate(Purpose::Read(Some(&point.for_engine())), |operation, view| {
            work(&Read::new(operation, view))
        })
    }

    /// Runs `work` as a Serializable transaction, and commits it. An error or a panic changes nothing.
    ///
    /// After a serialization failure or a deadlock it runs again, up to 100 times in all. So it
    /// should have no effect outside the database.
    ///
    /// ```
    /// # let database = tarn::Database::temporary()?;
    /// database.connect()?.run("CREATE TABLE tickets (number bigint)")?;
    /// let draw = || {
    ///     database.transaction(|transaction| {
    ///         let sold: i64 = transaction.query_one("SELECT count(*) FROM tickets", &[])?.get(0)?;
    ///         transaction.execute("INSERT INTO tickets VALUES ($1)", &[&sold])?;
    ///         Ok(sold)
    ///     })
    /// };
    /// let (mine, theirs) = std::thread::scope(|scope| {
    ///     let other = scope.spawn(draw);
    ///     (draw(), other.join().unwrap())
    /// });
    /// assert_ne!(mine?, theirs?);
    /// # Ok::<(), tarn::Error>(())
    /// ```
    pub fn transaction<T>(&self, mut work: impl FnMut(&Transaction) -> Result<T>) -> Result<T> {
        self.with_retries(Purpose::Serializable, |read| work(&Transaction { read }))
    }

    pub(crate) fn with_retries<T>(
        &self,
        purpose: Purpose,
        mut work: impl FnMut(Read) -> Result<T>,
    ) -> Result<T> {
        self.folder
            .operate_with_retries(purpose, |operation, view| work(Read::new(operation, view)))
    }

    /// Starts a session in the folder's database `postgres`.
    pub fn connect(&self) -> Result<Connection> {
        Connection::new(self.folder.clone())
    }

    /// Serves PostgreSQL's protocol on background threads, until the [`Server`] is dropped.
    ///
    /// An address beyond loopback is refused until some role has a password. There is no TLS. Port 0
    /// picks a free port.
    ///
    /// ```
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let database = tarn::Database::temporary()?;
    /// let server = database.serve("127.0.0.1:0".parse()?)?;
    /// println!("psql postgresql://postgres@{}", server.address());
    /// # Ok(()) }
    /// ```
    pub fn serve(&self, address: SocketAddr) -> Result<Server> {
        let listener = Listener::bind(address).map_err(Error::of)?;
        let server =
            listener.serve(self.folder.cluster.clone(), Default::default()).map_err(Error::of)?;
        Ok(Server { server, _folder: self.folder.clone() })
    }

    /// Closes the folder as dropping would, but reports a failure.
    ///
    /// While a connection or a server is left this fails with SQLSTATE `55006`, and the folder
    /// closes when the last of them is dropped.
    pub fn close(self) -> Result<()> {
        let in_use = || err!(OBJECT_IN_USE, "the database still has a connection or a server");
        Arc::into_inner(self.folder).ok_or_else(|| Error::of(in_use()))?.close()
    }
}

/// A running server. Dropping it disconnects its clients and rolls back their transactions.
#[must_use = "the server stops when it is dropped"]
pub struct Server {
    server: tarn_server::Server,
    _folder: Arc<OpenFolder>,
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
