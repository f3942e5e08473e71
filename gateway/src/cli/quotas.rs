//! `quotas`: what is left, read and set through the admin API.

use clap::{Args, Subcommand};
use serde_json::json;

use super::api::Target;

#[derive(Args)]
pub(super) struct Quotas {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Show what is left
    Show(Count),
    /// Set what is left, as after a delivery. It may be more than the limit
    Set {
        #[command(flatten)]
        count: Count,
        #[arg(long)]
        left: u64,
    },
}

#[derive(Args)]
struct Count {
    /// The name of the quota's table
    name: String,
    /// What its `key` gives, such as a SKU
    #[arg(default_value = "", hide_default_value = true)]
    key: String,
}

impl Quotas {
    pub(super) async fn perform(self) -> anyhow::Result<()> {
        let api = self.target.connect()?;
        self.target.show(&match self.action {
            Action::Show(Count { name, key }) => {
                api.get(&["quotas", &name], &[("key", &key)]).await?
            }
            Action::Set { count: Count { name, key }, left } => {
                api.post(&["quotas", &name], &json!({ "key": key, "left": left })).await?
            }
        })
    }
}
