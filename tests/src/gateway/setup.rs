//! A gateway's folder, config and environment, whether or not it is running.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use toml::{Table, Value};

use super::Gateway;
use crate::{JWT_SECRET, Output, Process, binary, run, target};

const CONFIG: &str = "ordergate.toml";

pub struct Setup {
    folder: TempDir,
    config: String,
    redis: Option<String>,
    binary: PathBuf,
    env: Vec<(OsString, OsString)>,
    read_stdout: bool,
}

impl Setup {
    /// Writes `config` to a new folder, adding what it leaves out of `[server]` and `[admin]`: free
    /// ports, two workers and the shared plugin cache. The store is embedded unless one is named.
    pub fn new(config: &str) -> Self {
        let setup = Self {
            folder: TempDir::new().unwrap(),
            config: config.into(),
            redis: None,
            binary: binary(),
            env: vec![("JWT_SECRET".into(), JWT_SECRET.into())],
            read_stdout: true,
        };
        setup.write_config(config);
        setup
    }

    /// Sets `store.url`, in this config and later ones.
    pub fn redis(mut self, url: &str) -> Self {
        self.redis = Some(url.into());
        self.write_config(&self.config);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Puts a file beside the config.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = path.into();
        self
    }

    /// Runs it with this hard limit on open files.
    pub fn open_files(self, limit: usize) -> Self {
        let script = format!("ulimit -n {limit}; exec {:?} run", self.binary);
        self.binary("sh").file("run", script)
    }

    /// Nobody reads the access log, so its pipe fills up.
    pub fn stall_stdout(mut self) -> Self {
        self.read_stdout = false;
        self
    }

    /// Runs the gateway and waits until it is ready.
    pub async fn start(self) -> Gateway {
        Gateway::launch(self).await
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.folder().join(CONFIG)
    }

    /// Writes a file in the folder, byte for byte and in place.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Replaces the config in one step, with the same additions as the first.
    pub fn write_config(&self, config: &str) {
        self.write("next.toml", self.complete(config));
        std::fs::rename(self.folder().join("next.toml"), self.config_path()).unwrap();
    }

    /// `config` with the harness's additions. Text that is not TOML stays as it is.
    pub fn complete(&self, config: &str) -> String {
        let Ok(mut tables) = config.parse::<Table>() else { return config.into() };
        let mut add = |table: &str, key: &str, value: Value| {
            if let Value::Table(table) = tables.entry(table).or_insert(Table::new().into()) {
                table.entry(key).or_insert(value);
            }
        };
        add("server", "listen", "127.0.0.1:0".into());
        add("server", "workers", 2.into());
        add("server", "plugin_cache", target().join("plugin-cache").to_str().unwrap().into());
        add("admin", "listen", "127.0.0.1:0".into());
        if let Some(url) = &self.redis {
            add("store", "url", url.as_str().into());
            // On a busy machine the default would now and then be taken for an outage.
            add("store", "timeout", "3s".into());
        }
        tables.to_string()
    }

    /// The binary with these arguments, in the folder and with the environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.folder()).envs(self.env.iter().cloned());
        command
    }

    /// Runs a command to its end: `["check"]`, or `["run"]` where that must fail.
    pub async fn cli(&self, args: &[&str]) -> Output {
        run(&mut self.command(args)).await
    }

    pub(super) fn spawn(&self) -> Process {
        let spawn =
            if self.read_stdout { Process::spawn } else { Process::spawn_with_stdout_unread };
        spawn(&mut self.command(&["run"]))
    }

    pub(super) fn admin_token(&self) -> Option<String> {
        let tables = self.config.parse::<Table>().ok()?;
        let token = tables.get("admin")?.get("token")?.as_str()?;
        Some(self.env.iter().fold(token.into(), |token: String, (name, value)| {
            token.replace(&format!("${{{}}}", name.display()), &value.to_string_lossy())
        }))
    }
}
