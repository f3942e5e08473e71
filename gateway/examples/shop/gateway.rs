//! Runs the real `ordergate` binary on the config beside this file.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tempfile::TempDir;

use crate::shop::Shop;

pub(crate) const CONFIG: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop/ordergate.toml");

/// Stopped when dropped, and its data removed.
pub(crate) struct Gateway {
    pub url: String,
    pub admin_url: String,
    process: Child,
    _data: TempDir,
}

/// What to show of the gateway's output.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Logs {
    All,
    Trouble,
}

impl Gateway {
    /// Returns once the gateway is ready.
    pub(crate) fn start(shop: &Shop, time_to_pay: Duration, logs: Logs) -> Result<Self> {
        // This program is TARGET/PROFILE/examples/shop.
        let program = std::env::current_exe()?;
        let profile = program.ancestors().nth(2).context("run this from cargo's target folder")?;
        let (binary, data) = (profile.join("ordergate"), TempDir::new()?);
        let mut process = Command::new(&binary)
            .args(["run", "-c", CONFIG])
            .envs([("GATEWAY_PORT", "0"), ("ADMIN_PORT", "0")])
            .env("SHOP_PORT", shop.port.to_string())
            .env("DATA_FOLDER", data.path())
            .env("ORDER_TOTAL_WASM", profile.with_file_name("plugins").join("order_total.wasm"))
            .env("TIME_TO_PAY", format!("{}ms", time_to_pay.as_millis()))
            .stdout(if logs == Logs::All { Stdio::inherit() } else { Stdio::null() })
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("can't run {}; `make demo` builds it", binary.display()))?;
        let log = process.stderr.take().context("the gateway has no log")?;
        let mut gateway =
            Self { url: String::new(), admin_url: String::new(), process, _data: data };

        let mut events = BufReader::new(log).lines().map_while(Result::ok).map(move |line| {
            let event: Value = serde_json::from_str(&line).unwrap_or_default();
            // The demo causes warnings on purpose, and explains them in its own words.
            if logs == Logs::All || !matches!(event["level"].as_str(), Some("INFO" | "WARN")) {
                eprintln!("{line}");
            }
            event
        });
        while let Some(event) = events.next() {
            let url = format!("http://{}", event["address"].as_str().unwrap_or_default());
            match (event["message"].as_str(), event["listener"].as_str()) {
                (Some("listening"), Some("http")) => gateway.url = url,
                (Some("listening"), Some("admin")) => gateway.admin_url = url,
                (Some("ready"), _) => {
                    std::thread::spawn(|| events.for_each(drop));
                    return Ok(gateway);
                }
                _ => {}
            }
        }
        bail!("the gateway did not start")
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
