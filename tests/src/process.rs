//! Child processes and what they print.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::wait::until;

/// A child that is killed when dropped. Its stderr is printed if the test is failing by then.
pub struct Process {
    child: Mutex<Child>,
    pub stdout: Log,
    pub stderr: Log,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = Self::spawn_with_stdout_unread(command);
        process.stdout = Log::follow(process.child.get_mut().unwrap().stdout.take().unwrap());
        process
    }

    pub(crate) fn spawn_with_stdout_unread(command: &mut Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let spawned = command.spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("can't run {command:?}: {error}"));
        let stderr = Log::follow(child.stderr.take().unwrap());
        Self { child: Mutex::new(child), stdout: Log::follow(std::io::empty()), stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Does nothing once the process has ended, when its id may be another's.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// How it ended; `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// Waits for the process to end and for the last of its output.
    pub async fn wait(&self) -> Output {
        let ended = || self.status().is_some() && self.stdout.ended() && self.stderr.ended();
        until("the process to end", ended).await;
        let code = self.status().and_then(|status| status.code());
        Output { code, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait().await;
    }

    /// Resident memory, in bytes.
    pub fn resident(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most that it has ever been.
    pub fn peak_resident(&self) -> u64 {
        self.memory("VmHWM:")
    }

    /// Makes every write past this size fail, as on a full disk.
    pub async fn limit_files_to(&self, size: &str) {
        let limit = format!("--fsize={size}:");
        run(Command::new("prlimit").args(["--pid", &self.id().to_string(), &limit])).await.ok();
    }

    fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
            if std::thread::panicking() && !self.stderr.text().is_empty() {
                eprintln!("--- stderr of process {}\n{}", child.id(), self.stderr.text());
            }
        }
    }
}

/// Runs a command to its end.
pub async fn run(command: &mut Command) -> Output {
    Process::spawn(command).wait().await
}

#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Fails the test unless the command exited with 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// What a process has written to one stream so far.
#[derive(Clone, Default)]
pub struct Log {
    text: Arc<Mutex<String>>,
    ended: Arc<AtomicBool>,
}

impl Log {
    fn follow(stream: impl Read + Send + 'static) -> Self {
        let log = Self::default();
        let Self { text, ended } = log.clone();
        std::thread::spawn(move || {
            let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
            while stream.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                text.lock().unwrap().push_str(&String::from_utf8_lossy(&line));
                line.clear();
            }
            ended.store(true, Ordering::Release);
        });
        log
    }

    pub fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }

    /// The lines as JSON. A line of plain text becomes `{"message": LINE}`.
    pub fn lines(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| json!({"message": line}));
        self.text().lines().map(parse).collect()
    }

    /// The lines with exactly this `message`.
    pub fn events(&self, message: &str) -> Vec<Value> {
        self.lines().into_iter().filter(|line| line["message"] == message).collect()
    }

    /// The first line, past or future, that `wanted` accepts.
    pub async fn wait_for(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = None;
        let look = || {
            let ended = self.ended();
            found = self.lines().into_iter().find(&wanted);
            found.is_some() || ended
        };
        until(what, look).await;
        found.unwrap_or_else(|| panic!("the process ended without {what}"))
    }

    pub(crate) fn ended(&self) -> bool {
        self.ended.load(Ordering::Acquire)
    }
}
