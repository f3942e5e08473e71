//! The OpenAPI document tells the truth: each operation is served, and answers as described.

use ordergate_tests::{Gateway, RequestExt};
use serde_json::{Value, json};

use super::incidents::{DOOMED_JOB, keyed, lose_and_wait};
use crate::order_rules::shop::{SHORT_LEASES, Shop, listed, place, text};

/// It decides nothing, so the requests stay for the other operations.
const VERIFY: &str = r#"
[routes.create.verify]
upstream = "shop"
path = "/search/{caller}"
found = { "{response.text}" = "found" }
answer.json.id = "1"
"#;

#[tokio::test]
async fn every_operation_is_served_and_answers_as_described() {
    let shop = Shop::open();
    let gateway = Gateway::start(&shop.config(&[
        DOOMED_JOB,
        SHORT_LEASES,
        VERIFY,
        "quotas.notify.limit = 3",
    ]))
    .await;
    let document = gateway.api_get("/openapi.json").await;
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() >= 16);
    gateway.api_post("/reload", json!({})).await.expect(200);

    for (n, (path, operations)) in paths.iter().enumerate() {
        // Each operation gets a subject of its own, in a state that allows it.
        let (id, body) = match path.split('/').nth(1).unwrap() {
            "requests" => {
                let id = lose_and_wait(&gateway, "alice", &n.to_string()).await;
                let in_bulk = json!({"ids": [id], "free": true});
                (id, if path.contains("{id}") { json!({"free": true}) } else { in_bulk })
            }
            "jobs" => {
                let caller = format!("caller-{n}");
                keyed(&gateway, &caller, "k").answer().await.expect(201);
                let dead = listed(&gateway, &format!("/jobs?state=dead&caller={caller}"), 1).await;
                (text(&dead[0]["id"]).into(), json!({}))
            }
            "entities" => (place(&gateway).await, json!({"state": "paid"})),
            "quotas" => (String::new(), json!({"left": 2})),
            "bulk" => {
                let choice = json!({"action": "retry", "filter": {"state": "dead"}});
                let id = text(&gateway.api_post("/bulk", choice.clone()).await.json()["id"]).into();
                (id, if path.contains("{id}") { json!({}) } else { choice })
            }
            _ => (String::new(), json!({})),
        };
        let url =
            path.replace("{id}", &id).replace("{machine}", "order").replace("{name}", "notify");
        let url = url.replace("/find", "/find?q=alice");
        for (method, operation) in operations.as_object().unwrap() {
            let method = method.to_uppercase().parse().unwrap();
            let answer = gateway.admin(method, &format!("/api/v1{url}")).json(&body).answer().await;
            assert_eq!(answer.status, 200, "{path}: {answer:?}");
            if let Some(schema) =
                operation.pointer("/responses/200/content/application~1json/schema")
            {
                assert!(fits(&answer.json(), schema, &document), "{path}: {}", answer.text());
            }
        }
    }
}

/// Checks the part of JSON Schema that the document uses, and that no member is undocumented.
fn fits(value: &Value, schema: &Value, document: &Value) -> bool {
    if let Some(reference) = schema["$ref"].as_str() {
        return fits(value, document.pointer(&reference[1..]).unwrap(), document);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return choices.iter().any(|choice| fits(value, choice, document));
    }
    if let Some(choices) = schema["enum"].as_array() {
        return choices.contains(value);
    }
    let (kind, parts_fit) = match value {
        Value::Null => ("null", true),
        Value::Bool(_) => ("boolean", true),
        Value::Number(_) => ("integer", true),
        Value::String(_) => ("string", true),
        Value::Array(items) => ("array", items.iter().all(|v| fits(v, &schema["items"], document))),
        Value::Object(members) => {
            let described = |known: &serde_json::Map<String, Value>| {
                let member_fits = |(name, v)| known.get(name).is_some_and(|s| fits(v, s, document));
                known.len() == members.len() && members.iter().all(member_fits)
            };
            ("object", schema["properties"].as_object().is_none_or(described))
        }
    };
    let kinds = &schema["type"];
    parts_fit && (kinds == kind || kinds.as_array().is_some_and(|all| all.contains(&kind.into())))
}
