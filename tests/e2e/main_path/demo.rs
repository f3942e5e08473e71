//! The example shop's demo, as `make demo` runs it.

use std::process::Command;

use ordergate_tests::{plugin, run, target};

#[tokio::test]
async fn the_demo_shows_each_fault_and_its_cure() {
    plugin("order_total");
    let demo = run(Command::new(target().join("debug/examples/shop")).arg("demo")).await.ok();

    let counts = |scene: &str| -> Vec<u32> {
        let row = demo.stdout.lines().find_map(|line| line.strip_prefix(scene)).expect(scene);
        row.split_whitespace().filter_map(|word| word.parse().ok()).collect()
    };
    assert_eq!(counts("50 identical submits at once"), [50, 1]);
    assert_eq!(counts("A retry after a timeout"), [2, 1]);
    assert_eq!(counts("A retry after a lost answer"), [2, 1]);
    assert_eq!(counts("The lost answer's order is unpaid"), [0, 1]);
    assert_eq!(counts("A tampered total"), [1, 0]);
    assert_eq!(counts("A burst of 20 over a limit of 5"), [20, 5]);
    assert!(matches!(counts("20 drivers grab one ride")[..], [2..=20, 1]), "{}", demo.stdout);
    assert_eq!(counts("An order is left unpaid"), [0, 1]);
    assert_eq!(counts("An order is paid in time"), [0, 0]);
}
