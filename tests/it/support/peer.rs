//! A real PostgreSQL 18: its programs, and a server on a temporary folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::server::succeeded;

pub const ROOT: u32 = 0;
pub const NOBODY: u32 = 65534;

pub fn tool(name: &str) -> Command {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/postgres-bin.sh");
    let folder = succeeded(Command::new(script).output());
    Command::new(Path::new(folder.trim_end()).join(name))
}

/// Runs commands that must succeed, and returns their bare output.
#[track_caller]
pub fn psql(url: &str, commands: &[&str]) -> String {
    let mut psql = tool("psql");
    psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", url]);
    succeeded(psql.args(commands.iter().flat_map(|command| ["-c", command])).output())
}

/// Listens only on a socket in its folder, so it needs no free port.
pub struct Postgres {
    folder: TempDir,
    /// The system user that runs the server, if not the caller: PostgreSQL refuses to run as root.
    user: Option<u32>,
}

impl Postgres {
    pub fn start() -> Self {
        // A socket's path is limited to about a hundred bytes, which `TMPDIR` might use up.
        let folder = TempDir::new_in("/tmp").unwrap();
        let user = (folder.path().metadata().unwrap().uid() == ROOT).then_some(NOBODY);
        chown(folder.path(), user, user).unwrap();
        let postgres = Self { folder, user };

        let flags = "--username postgres --auth trust --encoding UTF8 --locale C --no-sync \
                     --locale-provider builtin --builtin-locale C.UTF-8";
        succeeded(postgres.command("initdb").args(flags.split(' ')).output());
        postgres.resume();
        postgres
    }

    pub fn resume(&self) {
        self.resume_with("");
    }

    /// These options override the usual ones.
    pub fn resume_with(&self, options: &str) {
        let options =
            format!("-h '' -p 5432 -k {} -c timezone=UTC -c fsync=off {options}", self.host());
        let arguments = ["start", "--wait", "--log", "log", "--options", &options];
        succeeded(self.command("pg_ctl").args(arguments).output());
    }

    /// Writes a file that only the server can read, and returns its path.
    pub fn add_file(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, self.user, self.user).unwrap();
        path.display().to_string()
    }

    /// Stops the server as a crash would.
    pub fn halt(&self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode", "immediate"]).output();
    }

    /// The folder of its socket.
    pub fn host(&self) -> String {
        self.folder.path().display().to_string()
    }

    pub fn config(&self) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(self.folder.path()).user("postgres");
        config
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@/postgres?host={}", self.host())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = tool(program);
        command.current_dir(self.folder.path()).args(["--pgdata", "data"]);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.halt();
    }
}
