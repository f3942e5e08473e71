//! One server of a topology. It runs from a config file, which sentinels need, and has a password.

use std::process::Command;

use redis::{AsyncConnectionConfig, FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use crate::{Port, Process, eventually, within};

pub const PASSWORD: &str = "open-sesame";

pub struct Server {
    pub process: Process,
    port: Port,
    _folder: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        Self::with_config("").await
    }

    pub(super) async fn with_config(lines: &str) -> Self {
        let common = format!("masterauth {PASSWORD}\nsave \"\"\nrepl-diskless-sync-delay 0");
        let common = format!("{common}\nuser ordergate on >{PASSWORD} {}", documented_rights());
        Self::launch(&format!("{common}\n{lines}"), &[]).await
    }

    pub(super) async fn launch(lines: &str, args: &[&str]) -> Self {
        let (port, folder) = (Port::reserve(), TempDir::new().unwrap());
        let config =
            format!("bind 127.0.0.1\nport {}\nrequirepass {PASSWORD}\n{lines}\n", port.number());
        std::fs::write(folder.path().join("redis.conf"), config).unwrap();
        let program = std::env::var_os("REDIS_SERVER").unwrap_or_else(|| "redis-server".into());
        let process =
            Process::spawn(Command::new(program).arg("redis.conf").args(args).current_dir(&folder));
        let server = Self { process, port, _folder: folder };
        let answers = async || {
            assert!(server.is_running(), "Redis did not start: {}", server.process.stdout.text());
            server.try_command::<()>(&["PING"]).await.ok()
        };
        eventually("Redis to start", answers).await;
        server
    }

    pub fn store(&self) -> String {
        format!("[store]\nurl = \"{}\"\n", self.gateways_url())
    }

    /// Runs one command, such as `["SCRIPT", "FLUSH"]`.
    pub async fn command<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_command(words).await.unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    /// How often it has run a command, such as `"wait"`, since its statistics were reset.
    pub async fn calls(&self, command: &str) -> u64 {
        let all: redis::InfoDict = self.command(&["INFO", "commandstats"]).await;
        let Some(line) = all.get::<String>(&format!("cmdstat_{command}")) else { return 0 };
        line.split(['=', ',']).nth(1).unwrap().parse().unwrap()
    }

    /// Makes it a replica, and waits until it has the primary's data.
    pub async fn follow(&self, primary: &Self) {
        self.command::<()>(&["REPLICAOF", "127.0.0.1", &primary.port()]).await;
        self.catch_up_with(primary).await;
    }

    pub async fn promote(&self) {
        self.command::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    }

    /// Waits until this replica has all that the primary has now.
    pub async fn catch_up_with(&self, primary: &Self) {
        let offset =
            async |server: &Self| server.info("master_repl_offset").await.parse::<u64>().unwrap();
        let wanted = offset(primary).await;
        let has_it = async || {
            let is_up = self.info("master_link_status").await == "up";
            (is_up && offset(self).await >= wanted).then_some(())
        };
        eventually("a replica to catch up", has_it).await;
    }

    pub(super) fn is_running(&self) -> bool {
        self.process.status().is_none()
    }

    pub(super) fn port(&self) -> String {
        self.port.number().to_string()
    }

    pub(super) fn url(&self) -> String {
        format!("redis://:{PASSWORD}@{}", self.port.address())
    }

    /// For the user who has only the documented rights.
    pub(super) fn gateways_url(&self) -> String {
        format!("redis://ordergate:{PASSWORD}@{}", self.port.address())
    }

    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    async fn info(&self, field: &str) -> String {
        self.command::<InfoDict>(&["INFO", "replication"]).await.get(field).unwrap_or_default()
    }

    pub(super) async fn try_command<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        self.send(redis::cmd(words[0]).arg(&words[1..])).await
    }

    pub(super) async fn send<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let exchange = async {
            let client = redis::Client::open(self.url())?;
            let mut link = client.get_multiplexed_async_connection_with_config(&patient).await?;
            command.query_async(&mut link).await
        };
        within("Redis to answer", exchange).await
    }
}

fn documented_rights() -> String {
    let page = std::fs::read_to_string(crate::root().join("docs/store.md")).unwrap();
    page.lines().find(|line| line.starts_with("~ordergate:*")).expect("the rights").into()
}
