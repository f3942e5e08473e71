//! A server that is reached over TLS, by a user who has only the rights that the first release listed.

use tempfile::TempDir;

use super::Server;
use crate::{Authority, Port};

const RIGHTS: &str = "~ordergate:* +ping +info +wait +eval +evalsha +time +get +mget +set +del +scan \
                      +zadd +zrem +zcount +zrangebyscore";

pub struct Secured {
    _server: Server,
    port: Port,
    folder: TempDir,
}

impl Secured {
    /// The user's password.
    pub const PASSWORD: &str = "only-the-gateway";

    pub async fn start() -> Self {
        let (port, folder, authority) =
            (Port::reserve(), TempDir::new().unwrap(), Authority::generate());
        let identity = authority.issue(&["127.0.0.1"]);
        for (name, pem) in [("ca", authority.pem()), ("cert", identity.cert), ("key", identity.key)]
        {
            std::fs::write(folder.path().join(name), pem).unwrap();
        }
        let config = format!(
            "tls-port {}\ntls-cert-file {:?}\ntls-key-file {:?}\ntls-auth-clients no\n\
             user first on >{} {RIGHTS}",
            port.number(),
            folder.path().join("cert"),
            folder.path().join("key"),
            Self::PASSWORD,
        );
        Self { _server: Server::with_config(&config).await, port, folder }
    }

    pub fn store(&self) -> String {
        let url = format!("rediss://first:{}@{}", Self::PASSWORD, self.port.address());
        format!("[store]\nurl = {url:?}\nca = {:?}\n", self.folder.path().join("ca"))
    }
}
