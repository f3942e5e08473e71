//! The Lua scripts, and a call of one.

use std::sync::LazyLock;

use redis::{Arg, Cmd, Pipeline, ToRedisArgs};

macro_rules! script {
    ($($file:literal),+) => {
        LazyLock::new(|| {
            let source = concat!(include_str!("record.lua"), $(include_str!($file)),+);
            Script { source, sha: redis::Script::new(source).get_hash().into() }
        })
    };
}

pub(super) static GET: LazyLock<Script> = script!("get.lua");
pub(super) static ERRANDS: LazyLock<Script> = script!("throttle.lua", "commit.lua", "errands.lua");
pub(super) static ADD: LazyLock<Script> = script!("add.lua");
pub(super) static DUE: LazyLock<Script> = script!("due.lua");
pub(super) static SCAN: LazyLock<Script> = script!("scan.lua");
pub(super) static FILE: LazyLock<Script> = script!("file.lua");
pub(super) static LOOK_UP: LazyLock<Script> = script!("look_up.lua");
pub(super) static PROBE: LazyLock<Script> = script!("probe.lua");

pub(super) struct Script {
    source: &'static str,
    sha: String,
}

/// Each shard has a connection for each, so that slow calls hold up only their own kind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Live,
    /// For commits that wait for replicas: `WAIT` holds up everything behind it.
    Replicated,
    /// For large records, and for filing cards.
    Large,
    /// For the schedulers and the admin API.
    Lists,
}

pub(super) struct Call {
    pub partition: u8,
    pub lane: Lane,
    /// It is about all of a slot's keys, so it has no answer while they are on two nodes.
    pub needs_whole_slot: bool,
    script: &'static Script,
    /// As it is sent to a server that has the script.
    pub command: Cmd,
}

impl Call {
    pub(super) fn new(
        script: &'static Script,
        partition: u8,
        keys: Vec<impl ToRedisArgs>,
        args: impl ToRedisArgs,
    ) -> Self {
        // Room for what usually goes with so many keys.
        let mut command = Cmd::with_capacity(8 + keys.len() * 2, 192 * (1 + keys.len()));
        command.arg("EVALSHA").arg(&script.sha).arg(keys.len()).arg(keys).arg(args);
        Self { partition, lane: Lane::Live, needs_whole_slot: false, script, command }
    }

    pub(super) fn on(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    /// Its last reply is the script's. `is_asking` is for a node that is importing the slot.
    pub(super) fn pipeline(&self, is_loaded: bool, is_asking: bool) -> Pipeline {
        let mut pipeline = redis::pipe();
        if is_asking {
            pipeline.cmd("ASKING");
        }
        if is_loaded {
            pipeline.add_command(self.command.clone());
            return pipeline;
        }
        pipeline.cmd("EVAL").arg(self.script.source);
        for arg in self.command.args_iter().skip(2) {
            if let Arg::Simple(bytes) = arg {
                pipeline.arg(bytes);
            }
        }
        pipeline
    }
}
