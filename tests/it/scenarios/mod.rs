//! Runs the scripts in `tests/scenarios`, whose README describes them.

mod player;
mod reply;
mod script;

use std::net::ToSocketAddrs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, thread};

use postgres::config::{Config, Host};

use self::player::{Protocol, ServerLogin};
use crate::support::server::Server;

/// Scenarios mostly wait, so more files run at once than there are cores.
const FILES_AT_ONCE: usize = 6;

#[test]
fn simple_protocol() {
    run_all(Protocol::Simple);
}

#[test]
fn extended_protocol() {
    run_all(Protocol::Extended);
}

fn run_all(protocol: Protocol) {
    let folder = env::var_os("TARN_SCENARIO_DIR").map_or_else(
        || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios"),
        PathBuf::from,
    );
    let filter = env::var("TARN_SCENARIO_FILTER").unwrap_or_default();
    let mut files = find_files(&folder);
    files.retain(|file| file.strip_prefix(&folder).unwrap().to_string_lossy().contains(&filter));
    files.retain(|file| cfg!(feature = "lake") || !file.starts_with(folder.join("lake")));
    assert!(!files.is_empty(), "no scenario file in {} matches {filter:?}", folder.display());

    let queue = Mutex::new(files);
    let next = || queue.lock().unwrap().pop();
    let work = || std::iter::from_fn(next).flat_map(|file| run_file(&file, protocol)).collect();
    let outcomes: Vec<Result<(), String>> = thread::scope(|scope| {
        let workers = [(); FILES_AT_ONCE].map(|()| scope.spawn::<_, Vec<_>>(work));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let total = outcomes.len();
    let mut failures: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    failures.sort();
    println!("{} of {total} scenarios passed", total - failures.len());
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}

fn find_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| find_files(&entry.unwrap().path())).collect()
    } else {
        Vec::from_iter(
            path.extension().filter(|extension| *extension == "scenario").map(|_| path.to_owned()),
        )
    }
}

/// Gives the outcome of each scenario in a file.
fn run_file(file: &Path, protocol: Protocol) -> Vec<Result<(), String>> {
    let locate = |problem| format!("{}:{problem}", file.display());
    let scenarios = match script::parse(&fs::read_to_string(file).unwrap()) {
        Ok(scenarios) => scenarios,
        Err(problem) => return vec![Err(locate(problem))],
    };
    let play_all = |dsn: &str| {
        let target = parse_dsn(dsn);
        scenarios
            .iter()
            .map(|scenario| player::play(scenario, &target, protocol).map_err(locate))
            .collect()
    };
    match env::var("TARN_SCENARIO_DSN") {
        Ok(dsn) => {
            // Scenarios count transaction ids, so they cannot share a server.
            static TURN: Mutex<()> = Mutex::new(());
            let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
            play_all(&dsn)
        }
        Err(_) => {
            let server = Server::start();
            play_all(&server.url())
        }
    }
}

fn parse_dsn(dsn: &str) -> ServerLogin {
    let config: Config = dsn.parse().unwrap();
    let [Host::Tcp(host)] = config.get_hosts() else { panic!("{dsn} should name one TCP host") };
    let port = config.get_ports().first().copied().unwrap_or(5432);
    let user = config.get_user().unwrap_or("postgres");
    ServerLogin {
        address: (host.as_str(), port).to_socket_addrs().unwrap().next().unwrap(),
        user: user.to_owned(),
        database: config.get_dbname().unwrap_or(user).to_owned(),
    }
}
