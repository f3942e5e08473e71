//! One order from the authority (RFC 8555), proved by `http-01` challenges.

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use engine::challenges;
use http_body_util::BodyExt;
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient,
    Identifier, NewAccount, NewOrder, Order, OrderStatus, RetryPolicy,
};
use proxy::upstream::Web;
use store::{Encoded, Expect, Fate, Store, StoreError, Stored};

use super::{Acme, Certificate, ORDER_TIME};

const POLLING: RetryPolicy =
    RetryPolicy::new().initial_delay(Duration::from_millis(250)).backoff(1.5).timeout(ORDER_TIME);

struct Client(Web);

/// An account's URL and private key, as the library's JSON.
struct Credentials(String);

pub(super) async fn order(acme: &Acme, store: &Store) -> anyhow::Result<Certificate> {
    let mut order = place(acme, store).await?;
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Pending {
            let challenge = authorization.challenge(ChallengeType::Http01);
            let mut challenge = challenge.context("the authority offers no `http-01` challenge")?;
            challenges::publish(&challenge.token, challenge.key_authorization().as_str(), store)
                .await?;
            challenge.set_ready().await?;
        }
    }
    if !matches!(order.poll_ready(&POLLING).await, Ok(OrderStatus::Ready)) {
        bail!("the authority could not confirm the domains: {}", objections(&mut order).await?);
    }
    let key = order.finalize().await?;
    Ok(Certificate(order.poll_certificate(&POLLING).await?, key))
}

/// With the stored account, or with a new one if the authority doesn't know that.
async fn place(acme: &Acme, store: &Store) -> anyhow::Result<Order> {
    let builder = || Account::builder_with_http(Box::new(Client(acme.web.clone())));
    let names = Vec::from_iter(acme.domains.iter().cloned().map(Identifier::Dns));
    let (wanted, key) = (NewOrder::new(&names), acme.account_key());
    if let Some(Credentials(stored)) = store.read(key).await?.value {
        // Without the parser's own message, which may quote the key.
        let stored = serde_json::from_str(&stored).ok().context("the stored account is damaged")?;
        match builder().from_credentials(stored).await?.new_order(&wanted).await {
            Err(Error::Api(problem))
                if problem.r#type.iter().any(|it| it.ends_with(":accountDoesNotExist")) => {}
            order => return Ok(order?),
        }
    }
    let contact = acme.config.email.as_ref().map(|email| format!("mailto:{}", email.trim()));
    let contact = Vec::from_iter(contact.as_deref());
    let new = NewAccount {
        contact: &contact,
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let created = builder().create(&new, acme.config.directory.to_string(), None).await;
    let (account, credentials) = created.context("no account could be made at `directory`")?;
    let write = Credentials(serde_json::to_string(&credentials)?).write(key, Fate::Keep);
    store.commit_if(Expect::Anything, write, Vec::new()).await?;
    Ok(account.new_order(&wanted).await?)
}

/// What the authority says of each challenge that has failed.
async fn objections(order: &mut Order) -> anyhow::Result<String> {
    let (mut all, mut authorizations) = (Vec::new(), order.authorizations());
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        let challenges = authorization.refresh().await?.challenges.iter();
        all.extend(challenges.filter_map(|it| Some(it.error.as_ref()?.to_string())));
    }
    Ok(all.join("; "))
}

impl HttpClient for Client {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let web = self.0.clone();
        let exchange = async move {
            let (head, body) = request.into_parts();
            let answer =
                web.send(http::Request::from_parts(head, body.collect().await?.to_bytes())).await?;
            let body = Box::new(answer.plain().map_err(|why| anyhow!("{why}"))?.clone());
            anyhow::Ok(BytesResponse { parts: answer.response.into_parts().0, body })
        };
        Box::pin(async { exchange.await.map_err(|error| Error::Other(error.into())) })
    }
}

impl Stored for Credentials {
    fn encode(&self) -> Bytes {
        store::encode(2, &self.0)
    }

    fn decode(value: Encoded) -> Result<Self, StoreError> {
        value.fields(2).map(Self)
    }
}
