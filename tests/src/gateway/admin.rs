//! A running gateway's admin listener: the API, the commands on top of it, and metrics.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::Gateway;
use crate::{Answer, Output, RequestExt};

impl Gateway {
    pub fn admin_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.listener("admin"))
    }

    /// A request to the admin listener, with the token if the first config had one.
    pub fn admin(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, self.admin_url(path));
        self.setup.admin_token().into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Reads `/api/v1{path}`, which must answer 200.
    pub async fn api_get(&self, path: &str) -> Value {
        self.admin(Method::GET, &format!("/api/v1{path}")).answer().await.expect(200).json()
    }

    pub async fn api_post(&self, path: &str, body: Value) -> Answer {
        self.admin(Method::POST, &format!("/api/v1{path}")).json(&body).answer().await
    }

    /// The items on every page of a list, such as `/jobs?state=dead`.
    pub async fn api_list(&self, path: &str) -> Vec<Value> {
        let first = self.admin_url(&format!("/api/v1{path}")).parse::<reqwest::Url>().unwrap();
        let (mut url, mut items) = (first.clone(), Vec::new());
        loop {
            let target = format!("{}?{}", url.path(), url.query().unwrap_or_default());
            let page = self.admin(Method::GET, &target).answer().await.expect(200).json();
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(cursor) = page["next"].as_str() else { return items };
            url.clone_from(&first);
            url.query_pairs_mut().append_pair("cursor", cursor);
        }
    }

    /// Runs a command that uses the API, such as `["jobs", "list"]`, against this gateway.
    pub async fn admin_cli(&self, args: &[&str]) -> Output {
        let mut command = self.command(args);
        command.args(["--admin", &self.admin_url("")]);
        command.args(self.setup.admin_token().iter().flat_map(|token| ["--token", token]));
        crate::run(&mut command).await
    }

    pub async fn metrics(&self) -> String {
        self.admin(Method::GET, "/metrics").answer().await.expect(200).text()
    }

    /// The sum of the series with this full name and at least these labels; 0 if there is none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let wanted = |series: &str| {
            series.split('{').next() == Some(name)
                && labels.iter().all(|(label, value)| {
                    let pair = format!("{label}=\"{value}\"");
                    series.split(['{', ',', '}']).any(|known| known == pair)
                })
        };
        let text = self.metrics().await;
        let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
        samples.filter(|sample| wanted(sample.0)).map(|s| s.1.parse::<f64>().unwrap()).sum()
    }
}
