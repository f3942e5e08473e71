//! Headless Chromium and Firefox, driven through the WebDriver API.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use ordergate_tests::{Answer, Port, Process, RequestExt, Signal, client, eventually, run};
use rustix::process::{Pid, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::order_rules::shop::text;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --window-size=1400,2400";
/// The page must work without a network.
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
const AXE: &str = "axe-core@4.14.1";

#[derive(Clone, Copy)]
pub(super) enum Make {
    Chromium,
    Firefox,
}

impl Make {
    async fn driver(self) -> Command {
        let Self::Firefox = self else { return Command::new("chromedriver") };
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/geckodriver");
        let mut command = Command::new(run(&mut Command::new(script)).await.stdout.trim());
        command.arg("--websocket-port=0");
        command
    }

    fn capabilities(self) -> Value {
        // Chromium's sandbox does not work for root.
        let as_root = geteuid().is_root().then_some("--no-sandbox");
        let args: Vec<_> = FLAGS.split(' ').chain([NO_NAMES]).chain(as_root).collect();
        match self {
            Self::Chromium => json!({"goog:chromeOptions": {"args": args}}),
            Self::Firefox => json!({"moz:firefoxOptions": {
                "args": ["-headless", "-width=1400", "-height=2400"],
                "prefs": {"network.dns.disabled": true, "fission.autostart": false},
            }}),
        }
    }
}

pub(super) struct Browser {
    driver: Process,
    session: String,
    client: reqwest::Client,
    profile: TempDir,
}

impl Browser {
    pub(super) async fn open(make: Make, url: &str) -> Self {
        let (port, profile) = (Port::reserve(), TempDir::new().unwrap());
        let mut command = make.driver().await;
        command.arg(format!("--port={}", port.number()));
        command.env("TMPDIR", profile.path()).env("HOME", profile.path());
        let mut browser = Self {
            driver: Process::spawn(command.process_group(0)),
            session: format!("{}/session", port.url()),
            client: client().build().unwrap(),
            profile,
        };
        let status = format!("{}/status", port.url());
        eventually("the driver", async || browser.client.get(&status).send().await.ok()).await;
        let wanted = json!({"capabilities": {"alwaysMatch": make.capabilities()}});
        let session = browser.call("", wanted).await;
        browser.session += &format!("/{}", text(&session["sessionId"]));
        browser.go(url).await;
        browser
    }

    pub(super) async fn go(&self, url: &str) {
        self.call("/url", json!({"url": url})).await;
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Value {
        self.execute(format!("return {expression}")).await
    }

    /// Waits until the element with this id shows `wanted`, and gives all of its text. Each run of
    /// white space is one space.
    pub(super) async fn shows(&self, id: &str, wanted: &str) -> String {
        let inner = format!("document.getElementById('{id}')?.innerText ?? ''");
        eventually(&format!("#{id} to show {wanted:?}"), async || {
            let shown = self.evaluate(&inner).await;
            let shown = Vec::from_iter(text(&shown).split_whitespace()).join(" ");
            shown.contains(wanted).then_some(shown)
        })
        .await
    }

    /// Clicks the button or link with this text, within the element with this id.
    pub(super) async fn press(&self, id: &str, label: &str) {
        let xpath = format!("//*[@id='{id}']//*[self::button or self::a][contains(., '{label}')]");
        self.click(&xpath).await;
    }

    pub(super) async fn click(&self, xpath: &str) {
        self.operate(xpath, "click", json!({})).await;
    }

    /// Replaces what the field with this name holds.
    pub(super) async fn fill(&self, name: &str, keys: &str) {
        let xpath = format!("//*[@name='{name}']");
        self.operate(&xpath, "clear", json!({})).await;
        self.operate(&xpath, "value", json!({"text": keys})).await;
    }

    /// Chromium's script errors, failed loads and breaches of the content security policy.
    pub(super) async fn errors(&self) -> Vec<String> {
        let log = self.call("/se/log", json!({"type": "browser"})).await;
        log.as_array().unwrap().iter().map(|entry| text(&entry["message"]).into()).collect()
    }

    /// Has Chromium show the page as a phone with this colour scheme would.
    pub(super) async fn be_a_phone(&self, scheme: &str) {
        let screen = json!({"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true});
        let colours = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (name, params) in [("DeviceMetricsOverride", screen), ("EmulatedMedia", colours)] {
            let command = json!({"cmd": format!("Emulation.set{name}"), "params": params});
            self.call("/goog/cdp/execute", command).await;
        }
    }

    /// What axe finds wrong with the page, by the rules of WCAG 2.2 AA.
    pub(super) async fn barriers(&self) -> Value {
        if self.evaluate("typeof axe").await == "undefined" {
            let mut npm = Command::new("npm");
            npm.args(["install", "--no-audit", "--no-fund", AXE, "--prefix"]);
            let installed = run(npm.arg(self.profile.path())).await;
            let axe = self.profile.path().join("node_modules/axe-core/axe.min.js");
            self.execute(std::fs::read_to_string(axe).expect(&installed.stderr)).await;
        }
        let rules = "['wcag2a', 'wcag2aa', 'wcag21a', 'wcag21aa', 'wcag22aa']";
        let each = "it => [it.id, it.nodes.map(node => node.html + node.failureSummary)]";
        let check = format!("axe.run({{runOnly: {rules}, preload: false}})");
        self.evaluate(&format!("{check}.then(found => found.violations.map({each}))")).await
    }

    async fn execute(&self, script: String) -> Value {
        self.call("/execute/sync", json!({"script": script, "args": []})).await
    }

    /// Tries again while the element is absent or hidden.
    async fn operate(&self, xpath: &str, verb: &str, body: Value) {
        eventually(xpath, async || {
            let found = self.send("/element", json!({"using": "xpath", "value": xpath})).await;
            let found = (found.status == 200).then(|| found.json())?;
            let element = text(found["value"].as_object()?.values().next()?);
            let done = self.send(&format!("/element/{element}/{verb}"), body.clone()).await;
            (done.status == 200).then_some(())
        })
        .await;
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        self.send(path, body).await.expect(200).json()["value"].take()
    }

    async fn send(&self, path: &str, body: Value) -> Answer {
        self.client.post(format!("{}{path}", self.session)).json(&body).answer().await
    }
}

impl Drop for Browser {
    /// The browser would outlive its driver, so the driver's whole group goes.
    fn drop(&mut self) {
        let group = Pid::from_raw(self.driver.id().cast_signed()).unwrap();
        let _ = kill_process_group(group, Signal::KILL);
    }
}
