//! A running `ordergate`.

mod admin;
mod setup;

use std::net::SocketAddr;
use std::ops::Deref;

use reqwest::{Client, Method, RequestBuilder};
use rustix::process::Signal;
use serde_json::Value;
pub use setup::Setup;

use crate::{Log, Output, Process, Wire, client, eventually};

/// Killed when dropped. It has the methods of its [`Setup`] too: `write_config`, `cli`, `folder`.
pub struct Gateway {
    process: Process,
    listeners: Vec<Value>,
    client: Client,
    setup: Setup,
}

impl Deref for Gateway {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

impl Gateway {
    /// Starts a gateway on the embedded store. [`Setup`] has more choices.
    pub async fn start(config: &str) -> Self {
        Setup::new(config).start().await
    }

    async fn launch(setup: Setup) -> Self {
        let client = client().build().unwrap();
        let mut gateway = Self { process: setup.spawn(), listeners: Vec::new(), client, setup };
        gateway.become_ready().await;
        gateway
    }

    async fn become_ready(&mut self) {
        self.wait_for_log("ready").await;
        self.listeners = self.log().events("listening");
    }

    /// The address of the "http", "https" or "admin" listener.
    pub fn listener(&self, name: &str) -> SocketAddr {
        let line = self.listeners.iter().find(|line| line["listener"] == name);
        line.expect("such a listener")["address"].as_str().unwrap().parse().unwrap()
    }

    pub fn address(&self) -> SocketAddr {
        self.listener("http")
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url(path))
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.request(Method::POST, path)
    }

    /// Opens a connection and writes these bytes to it.
    pub async fn send_raw(&self, bytes: impl AsRef<[u8]>) -> Wire {
        let mut wire = Wire::connect(self.address()).await;
        wire.send(bytes).await;
        wire
    }

    /// The gateway's own log, since its last start.
    pub fn log(&self) -> &Log {
        &self.process.stderr
    }

    pub fn access_log(&self) -> &Log {
        &self.process.stdout
    }

    /// The first line of the log, past or future, whose `message` has these words.
    pub async fn wait_for_log(&self, text: &str) -> Value {
        let has_text = |line: &Value| {
            let message = line["message"].as_str().unwrap_or_default();
            // Padded, so that "ready" is not found in "already".
            format!(" {message}").contains(&format!(" {text}"))
        };
        self.log().wait_for(&format!("the log line {text:?}"), has_text).await
    }

    /// The "reloaded" and "reload refused" lines so far.
    pub fn reloads(&self) -> Vec<Value> {
        let is_reload = |l: &Value| l["message"] == "reloaded" || l["message"] == "reload refused";
        self.log().lines().into_iter().filter(is_reload).collect()
    }

    /// Sends SIGHUP, and gives the log line that says how the reload ended.
    pub async fn hang_up(&self) -> Value {
        // By time, not by count: the line of an earlier reload may still be on its way.
        let sent = std::time::SystemTime::now();
        self.signal(Signal::HUP);
        let is_new = |line: &Value| {
            humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).unwrap() > sent
        };
        eventually("a reload", async || self.reloads().into_iter().find(is_new)).await
    }

    /// Loads this config by SIGHUP; a refusal fails the test.
    pub async fn reload(&self, config: &str) -> Value {
        self.write_config(config);
        let line = self.hang_up().await;
        assert_eq!(line["message"], "reloaded", "{line}");
        line
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Resident memory, in bytes.
    pub fn resident(&self) -> u64 {
        self.process.resident()
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        self.process.kill().await;
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn stop(&self) -> Output {
        self.signal(Signal::TERM);
        self.process.wait().await
    }

    /// Starts again on the same folder and data, after `kill -9` if it still runs. Port 0 gives
    /// new ports: `listen` on a [`crate::Port`] to keep one.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.process = self.setup.spawn();
        self.client = client().build().unwrap();
        self.become_ready().await;
    }
}
