//! A `redis-server` of the test's own.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use redis::FromRedisValue;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{Port, Process, until};

pub struct Redis {
    process: Mutex<Arc<Process>>,
    port: Port,
    args: Vec<String>,
    folder: TempDir,
}

impl Redis {
    /// Keeps an append-only file, so its data outlives [`Self::stop`].
    pub async fn start() -> Self {
        Self::with_args(&[]).await
    }

    /// Arguments such as `["--maxmemory", "2mb"]` override the harness's.
    pub async fn with_args(args: &[&str]) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let args: Vec<_> = args.iter().map(ToString::to_string).collect();
        let process = Mutex::new(launch(&port, folder.path(), &args).await);
        Self { process, port, args, folder }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// `kill -9`. The port refuses connections until [`Self::resume`].
    pub async fn stop(&self) {
        self.process().kill().await;
    }

    /// Starts again after [`Self::stop`], on the same port and data.
    pub async fn resume(&self) {
        let process = launch(&self.port, self.folder.path(), &self.args).await;
        *self.process.lock().unwrap() = process;
    }

    /// Connections are still accepted, but nothing is answered until [`Self::thaw`].
    pub fn freeze(&self) {
        self.process().signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.process().signal(Signal::CONT);
    }

    pub fn process(&self) -> Arc<Process> {
        self.process.lock().unwrap().clone()
    }

    /// Runs one command, such as `["SCRIPT", "FLUSH"]`.
    pub async fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let client = redis::Client::open(self.url()).unwrap();
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(crate::LONGEST_WAIT))
            .set_response_timeout(Some(crate::LONGEST_WAIT));
        let mut link = client.get_multiplexed_async_connection_with_config(&patient).await.unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query_async(&mut link).await.unwrap()
    }
}

async fn launch(port: &Port, folder: &Path, args: &[String]) -> Arc<Process> {
    let mut command = Command::new("redis-server");
    command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string(), "--save", ""]);
    command.args(["--appendonly", "yes", "--appendfsync", "no"]).args(args).current_dir(folder);
    let process = Process::spawn(&mut command);
    let ready = || process.stdout.text().contains("Ready to accept connections");
    until("Redis to start", || ready() || process.stdout.ended()).await;
    assert!(ready(), "Redis did not start: {}", process.stdout.text());
    Arc::new(process)
}
