//! Checks of rules and quotas.

use super::Checker;
use crate::template::{Source, Template};
use crate::{Cel, Operand, Quota, Route, Rule};

/// The most that a store's counter holds.
const MAX_LIMIT: u64 = (1 << 53) - 1;

impl Checker<'_> {
    pub(super) fn rule(&mut self, name: &str, rule: &Rule) {
        let at = |setting| ["rules", name, setting];
        let has_one = rule.require.is_some() != rule.schema.is_some();
        self.require(has_one, &["rules", name], "give exactly one of `require` and `schema`");
        if let Some(Cel(Err(mistake))) = &rule.require {
            let (to, offset) = (&mut self.errors, mistake.offset);
            self.config.file.report_within(to, &at("require"), offset, &mistake.message);
        }
        for value in rule.detail.iter().flat_map(Template::placeholders) {
            let why = format!(
                "can't read `{}`: the history keeps it, and never a credential",
                value.name
            );
            self.require(!value.source.is_credential(), &at("detail"), why);
        }
        let sound = rule.status.is_none_or(|status| (200..600).contains(&status));
        self.require(sound, &at("status"), "must be from 200 to 599");
        let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let sound =
            rule.code.iter().all(|it| (1..=64).contains(&it.len()) && it.chars().all(is_plain));
        self.require(sound, &at("code"), "a code is 1 to 64 letters, digits, `-`, `_` or `.`");
    }

    pub(super) fn quota(&mut self, name: &str, quota: &Quota) {
        let at = |setting| ["quotas", name, setting];
        self.require(quota.limit <= MAX_LIMIT, &at("limit"), "must be below 2^53");
        let is_list = quota.each.iter().all(|each| {
            each.sole().is_some_and(|it| matches!(it.source, Source::Json(_) | Source::Xml(_)))
        });
        self.require(
            is_list,
            &at("each"),
            "must be one list in the body, such as \"{json.items}\"",
        );
        let of_item = quota.counted().find(|value| matches!(value.source, Source::Item(_)));
        if let (Some(value), None) = (of_item, &quota.each) {
            self.error(&["quotas", name], format!("`{}` needs `each`", value.name));
        }
        let fixed = quota.amount.iter().filter(|amount| amount.is_fixed());
        let sound = fixed.map(|it| ::rule::whole_number(&it.outline())).all(|it| it > Some(0));
        self.require(sound, &at("amount"), "must be a whole number above zero, or read one");
    }

    /// What a template can't read is checked here. The rest is among the route's reads.
    pub(super) fn rules_of_route(&mut self, name: &str, route: &Route) {
        let has_roles = route.has_roles(self.config);
        for rule in route.rules.iter() {
            let requirement = self.config.rules.get(rule).and_then(Rule::requirement);
            for operand in requirement.iter().flat_map(|it| &it.operands) {
                let lack = match operand {
                    Operand::Roles if !has_roles => "`roles`, and nothing gives its callers any",
                    Operand::Entity if route.entity.is_none() => "`entity`, and the route has none",
                    _ => continue,
                };
                self.warn(&["routes", name, "rules"], format!("rule `{rule}` reads {lack}"));
            }
        }
    }
}
