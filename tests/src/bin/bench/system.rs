//! What Linux says of a process, and which cores it may use.

use std::fs::read_to_string;
use std::process::Command;
use std::time::Duration;

use ordergate_tests::{eventually, run};

pub(crate) const PROXY_CORE: &str = "0";
pub(crate) const LOAD_CORE: &str = "1";
pub(crate) const BOTH_CORES: &str = "0,1";

/// The unit of the times in `/proc`.
const TICK: Duration = Duration::from_millis(10);

pub(crate) fn hardware() -> String {
    let cores = std::thread::available_parallelism().unwrap();
    let model =
        field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.into());
    let kernel = read_to_string("/proc/sys/kernel/osrelease").unwrap();
    format!("{cores} cores of {model}, Linux {}", kernel.trim())
}

/// Also holds for the threads and children that the process starts later.
pub(crate) async fn pin(pid: u32, cores: &str) {
    let mut taskset = Command::new("taskset");
    taskset.args(["--all-tasks", "-pc", cores, &pid.to_string()]);
    // It fails if one of the threads ends meanwhile.
    let pinned = async || (run(&mut taskset).await.code == Some(0)).then_some(());
    eventually(&format!("taskset to pin a process to cores {cores}"), pinned).await;
}

/// `cpu`, read once the process is at rest: work that it put off counts too.
pub(crate) async fn cpu_at_rest(pid: u32) -> Duration {
    let mut before = cpu(pid);
    let at_rest = async || {
        tokio::time::sleep(TICK * 10).await;
        let now = cpu(pid);
        (now - std::mem::replace(&mut before, now) <= TICK).then_some(now)
    };
    eventually("the proxy to come to rest", at_rest).await
}

/// The most resident memory that the process has had, in MB.
pub(crate) fn peak_memory(pid: u32) -> f64 {
    let text = field(&format!("/proc/{pid}/status"), "VmHWM").unwrap();
    text.trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// User and kernel time, of all its threads.
pub(crate) fn cpu(pid: u32) -> Duration {
    let stat = read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
    TICK * after_name.skip(11).take(2).map(|ticks| ticks.parse::<u32>().unwrap()).sum()
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = read_to_string(file).unwrap();
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().into())
}
