//! Headless Chromium, driven through chromedriver's WebDriver API.

use std::os::unix::process::CommandExt;
use std::process::Command;

use ordergate_tests::{Answer, Port, Process, RequestExt, Signal, client, eventually, until};
use rustix::process::{Pid, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::order_rules::shop::text;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --disable-dev-shm-usage \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync \
    --window-size=1400,2400";
/// The page must work without a network.
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";

pub(super) struct Browser {
    driver: Process,
    session: String,
    client: reqwest::Client,
    _profile: TempDir,
}

impl Browser {
    pub(super) async fn open(url: &str) -> Self {
        let (port, profile) = (Port::reserve(), TempDir::new().unwrap());
        let mut command = Command::new("chromedriver");
        command.arg(format!("--port={}", port.number())).env("TMPDIR", profile.path());
        let mut browser = Self {
            driver: Process::spawn(command.process_group(0)),
            session: format!("{}/session", port.url()),
            client: client().build().unwrap(),
            _profile: profile,
        };
        until("chromedriver", || browser.driver.stdout.text().contains("successfully")).await;

        // Chromium's sandbox does not work for root.
        let as_root = geteuid().is_root().then_some("--no-sandbox");
        let args: Vec<_> = FLAGS.split(' ').chain([NO_NAMES]).chain(as_root).collect();
        let wanted = json!({"alwaysMatch": {"goog:chromeOptions": {"args": args}}});
        let session = browser.call("", json!({"capabilities": wanted})).await;
        browser.session += &format!("/{}", text(&session["sessionId"]));
        browser.call("/url", json!({"url": url})).await;
        browser
    }

    pub(super) async fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.call("/execute/sync", json!({"script": script, "args": []})).await
    }

    /// Waits until the element with this id shows `wanted`, and gives all of its text.
    pub(super) async fn shows(&self, id: &str, wanted: &str) -> String {
        eventually(&format!("#{id} to show {wanted:?}"), async || {
            let shown = self.evaluate(&format!("document.getElementById('{id}').innerText")).await;
            text(&shown).contains(wanted).then(|| text(&shown).into())
        })
        .await
    }

    /// Clicks the button with this label, within the element with this id.
    pub(super) async fn press(&self, id: &str, label: &str) {
        self.operate(&format!("//*[@id='{id}']//button[.='{label}']"), "click", json!({})).await;
    }

    pub(super) async fn type_into(&self, xpath: &str, keys: &str) {
        self.operate(xpath, "value", json!({"text": keys})).await;
    }

    /// Script errors, failed loads and breaches of the content security policy.
    pub(super) async fn errors(&self) -> Vec<String> {
        let log = self.call("/se/log", json!({"type": "browser"})).await;
        log.as_array().unwrap().iter().map(|entry| text(&entry["message"]).into()).collect()
    }

    /// Tries again while the element is absent, hidden, or replaced by a poll.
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
    /// Chromium would outlive its driver, so the driver's whole group goes.
    fn drop(&mut self) {
        let group = Pid::from_raw(self.driver.id().cast_signed()).unwrap();
        let _ = kill_process_group(group, Signal::KILL);
    }
}
