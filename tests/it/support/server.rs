//! A `tarn serve` process on a temporary folder.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::support::wire::Wire;

/// How long a test waits for something that should happen at once, on a busy machine.
pub const WAIT_MAX: Duration = Duration::from_secs(30);

const MEMORY: &str = "128MB";

pub struct Server {
    process: Child,
    pub address: SocketAddr,
    pub folder: TempDir,
    /// What the server has written to standard output and to its log.
    output: Arc<Mutex<String>>,
    command: Command,
}

impl Server {
    pub fn start() -> Self {
        Self::with(|command| command)
    }

    pub fn on(folder: TempDir) -> Self {
        Self::run(tarn("serve", folder.path()), folder)
    }

    pub fn with_memory(memory: &str) -> Self {
        let folder = TempDir::new().unwrap();
        Self::run(command("serve", folder.path(), memory), folder)
    }

    /// Starts a server with more flags, or other variables.
    pub fn with(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::on_with(TempDir::new().unwrap(), configure)
    }

    pub fn on_with(folder: TempDir, configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut command = tarn("serve", folder.path());
        configure(&mut command);
        Self::run(command, folder)
    }

    fn run(mut command: Command, folder: TempDir) -> Self {
        // A killed server would leave its socket in the machine's /tmp.
        if !command.get_args().any(|argument| argument == "--socket-dir") {
            command.args(["--socket-dir", ""]);
        }
        command.args(["--port", "0"]).stdout(Stdio::piped()).stderr(Stdio::piped());
        let output = Arc::default();
        let (process, address) = serve(&mut command, &output);
        Self { process, address, folder, output, command }
    }

    /// Starts the server again on the same folder. If it still runs, it is killed as by `kill -9`.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.address) = serve(&mut self.command, &self.output);
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn output(&self) -> String {
        self.output.lock().clone()
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn signal(&self, signal: &str) {
        send_signal(&self.process, signal);
    }

    /// Sends a signal, such as `TERM`, and waits for the exit.
    pub fn stop(&mut self, signal: &str) -> ExitStatus {
        self.signal(signal);
        eventually("the server exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@{}/postgres", self.address)
    }

    /// `user` may end in `:password`.
    pub fn client_as(&self, user: &str) -> Result<postgres::Client, postgres::Error> {
        postgres::Client::connect(
            &format!("postgresql://{user}@{}/postgres", self.address),
            postgres::NoTls,
        )
    }

    pub fn client(&self) -> postgres::Client {
        postgres::Client::connect(&self.url(), postgres::NoTls).unwrap()
    }

    pub fn wire(&self) -> Wire {
        Wire::connect(self.address, "postgres", "postgres").unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn serve(command: &mut Command, output: &Arc<Mutex<String>>) -> (Child, SocketAddr) {
    let mut process = command.spawn().unwrap();
    let output = output.clone();
    // Printed from here, the output is captured, and shown only if the test fails.
    let keep = move |line: &String| {
        eprintln!("{line}");
        output.lock().extend([line, "\n"]);
    };
    let lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let log = BufReader::new(process.stderr.take().unwrap()).lines();
    let mut lines = lines.map(Result::unwrap).inspect(keep.clone());
    std::thread::spawn(move || log.map_while(Result::ok).for_each(|line| keep(&line)));
    let address = lines.find_map(|line| {
        line.strip_prefix("  psql postgresql://postgres@")?.strip_suffix("/postgres")?.parse().ok()
    });
    (process, address.expect("the server should say how to connect"))
}

/// `TARN` names another build to test, as `make soak` does.
pub fn binary() -> OsString {
    std::env::var_os("TARN").unwrap_or_else(|| env!("CARGO_BIN_EXE_tarn").into())
}

pub fn tarn(subcommand: &str, folder: &Path) -> Command {
    command(subcommand, folder, MEMORY)
}

fn command(subcommand: &str, folder: &Path, memory: &str) -> Command {
    let mut command = Command::new(binary());
    command
        .args([subcommand, "--memory", memory, "--data"])
        .arg(folder)
        .env_remove("TARN_PASSWORD");
    // No test may reach the real S3, or use anybody's keys.
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_"))
    {
        command.env_remove(name);
    }
    command
}

pub fn send_signal(process: &Child, signal: &str) {
    succeeded(
        Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", process.id())).output(),
    );
}

/// Returns what a successful program wrote to standard output.
#[track_caller]
pub fn succeeded(output: std::io::Result<Output>) -> String {
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns what a program that failed cleanly wrote to standard error.
#[track_caller]
pub fn failed(output: std::io::Result<Output>) -> String {
    let output = output.unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Returns the SQLSTATE, or `ok`.
pub fn outcome<T>(result: Result<T, postgres::Error>) -> String {
    result.map_or_else(
        |error| error.code().map_or(format!("{error:?}"), |code| code.code().into()),
        |_| "ok".into(),
    )
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_MAX;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Says that the test leaves something out. The harness would swallow what `eprintln!` writes.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let line = format!("SKIPPED {test}: {reason}\n");
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
}
