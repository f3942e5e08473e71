//! Header names in `Title-Case`, as most senders write them.

use http::HeaderName;

/// The names that most messages have are known whole. Any other is converted letter by letter.
macro_rules! usual {
    ($($spelled:literal $name:literal,)+) => {
        /// `None` unless it is one of the usual names, in `Title-Case`.
        pub(super) fn usual(spelled: &str) -> Option<HeaderName> {
            match spelled {
                $($spelled => Some(const { HeaderName::from_static($name) }),)+
                _ => None,
            }
        }

        pub(super) fn write(name: &HeaderName, out: &mut Vec<u8>) {
            match name.as_str() {
                $($name => out.extend_from_slice($spelled.as_bytes()),)+
                _ => out.extend(title_case(name)),
            }
        }

        #[test]
        fn the_usual_names_are_spelled_as_any_other() {
            $(assert!(title_case(&HeaderName::from_static($name)).eq($spelled.bytes()), $name);)+
        }
    };
}

usual! {
    "Accept" "accept",
    "Accept-Encoding" "accept-encoding",
    "Accept-Language" "accept-language",
    "Authorization" "authorization",
    "Cache-Control" "cache-control",
    "Connection" "connection",
    "Content-Length" "content-length",
    "Content-Type" "content-type",
    "Cookie" "cookie",
    "Date" "date",
    "Host" "host",
    "Idempotency-Key" "idempotency-key",
    "Idempotent-Replayed" "idempotent-replayed",
    "Server" "server",
    "Set-Cookie" "set-cookie",
    "User-Agent" "user-agent",
    "X-Forwarded-For" "x-forwarded-for",
    "X-Forwarded-Host" "x-forwarded-host",
    "X-Forwarded-Proto" "x-forwarded-proto",
    "X-Request-Id" "x-request-id",
}

pub(super) fn title_case(name: &HeaderName) -> impl Iterator<Item = u8> {
    let mut before = b'-';
    name.as_str().bytes().map(move |byte| match std::mem::replace(&mut before, byte) {
        b'-' => byte.to_ascii_uppercase(),
        _ => byte,
    })
}
