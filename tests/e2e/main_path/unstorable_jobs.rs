//! A request whose jobs can't be stored is not sent.

use ordergate_tests::{Backend, Redis, RequestExt, Setup};

use super::{orders, settled};

#[tokio::test]
async fn with_redis_down_a_route_with_only_jobs_forwards_nothing() {
    let (backend, redis) = (Backend::orders(), Redis::start().await);
    let job = "jobs = ['notify']\n[jobs.notify]\nupstream = 'shop'\npath = '/notify'";
    let gateway = Setup::new(&orders(&backend, job)).redis(&redis.url()).start().await;
    redis.stop().await;
    for _ in 0..3 {
        gateway.post("/orders").answer().await.expect_problem(503, "store-unavailable");
    }
    assert_eq!(backend.count(), 0);

    redis.resume().await;
    settled(gateway.post("/orders")).await.expect(201);
    assert_eq!(backend.wait_for(2).await[1].path, "/notify");
}
