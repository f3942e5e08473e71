//! The backend. It believes every request, and checks before it acts with no lock in between.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// How long the shop's database takes over a write.
const WRITE_TIME: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(crate) struct Shop {
    pub port: u16,
    books: Arc<Mutex<Books>>,
}

/// What the shop has done. An id is a position in its list, from 1.
#[derive(Default)]
pub(crate) struct Books {
    pub orders: Vec<Order>,
    /// The customer of each coupon.
    pub coupons: Vec<String>,
    /// For each ride, the drivers who were told that it is theirs.
    pub rides: Vec<Vec<String>>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Order {
    pub id: usize,
    pub customer: String,
    /// Whatever came in `X-Reference`.
    #[serde(skip)]
    reference: String,
    pub total: u64,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Unpaid,
    Paid,
    Cancelled,
}

impl Shop {
    /// Serves on a free port until the program ends.
    pub(crate) async fn start() -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let shop = Self { port: listener.local_addr()?.port(), books: Arc::default() };
        let routes = Router::new()
            .route("/orders", get(list_orders).post(create_order))
            .route("/search", get(search_orders))
            .route("/orders/{id}", get(show_order))
            .route("/orders/{id}/pay", post(|shop, id| set_status(shop, id, Status::Paid)))
            .route("/orders/{id}/cancel", post(|shop, id| set_status(shop, id, Status::Cancelled)))
            .route("/coupons", post(give_coupon))
            .route("/rides", post(request_ride))
            .route("/rides/{id}/grab", post(grab_ride));
        tokio::spawn(axum::serve(listener, routes.with_state(shop.clone())).into_future());
        Ok(shop)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock()
    }
}

type Created<T> = (StatusCode, Json<T>);
type Found<T> = Result<Json<T>, StatusCode>;

#[derive(Deserialize)]
struct NewOrder {
    total: u64,
}

async fn create_order(shop: State<Shop>, headers: HeaderMap, new: Json<NewOrder>) -> Response {
    let order = {
        let orders = &mut shop.books().orders;
        let (id, customer) = (orders.len() + 1, user(&headers));
        let reference = header(&headers, "x-reference").unwrap_or_default().into();
        let order = Order { id, customer, reference, total: new.total, status: Status::Unpaid };
        orders.push(order.clone());
        order
    };
    tokio::time::sleep(WRITE_TIME).await;
    if headers.contains_key("x-drop-connection") {
        let cut = futures_util::stream::iter([Err::<String, _>("the shop drops the connection")]);
        return Body::from_stream(cut).into_response();
    }
    (StatusCode::CREATED, Json(order)).into_response()
}

#[derive(Deserialize)]
struct Search {
    customer: String,
    r#ref: String,
}

async fn search_orders(shop: State<Shop>, Query(search): Query<Search>) -> Json<Value> {
    let mut orders = shop.books().orders.clone();
    orders.retain(|order| order.customer == search.customer && order.reference == search.r#ref);
    Json(json!({"count": orders.len(), "orders": orders}))
}

async fn list_orders(shop: State<Shop>) -> Json<Vec<Order>> {
    Json(shop.books().orders.clone())
}

async fn show_order(shop: State<Shop>, Path(id): Path<usize>) -> Found<Order> {
    Ok(Json(find(&mut shop.books().orders, id)?.clone()))
}

async fn set_status(shop: State<Shop>, Path(id): Path<usize>, status: Status) -> Found<Order> {
    let mut books = shop.books();
    let order = find(&mut books.orders, id)?;
    order.status = status;
    Ok(Json(order.clone()))
}

async fn give_coupon(shop: State<Shop>, headers: HeaderMap) -> Created<Value> {
    let coupons = &mut shop.books().coupons;
    coupons.push(user(&headers));
    (StatusCode::CREATED, Json(json!({"id": coupons.len()})))
}

async fn request_ride(shop: State<Shop>) -> Created<Value> {
    let rides = &mut shop.books().rides;
    rides.push(Vec::new());
    (StatusCode::CREATED, Json(json!({"id": rides.len()})))
}

async fn grab_ride(shop: State<Shop>, Path(id): Path<usize>, headers: HeaderMap) -> Found<Value> {
    if !find(&mut shop.books().rides, id)?.is_empty() {
        return Err(StatusCode::CONFLICT);
    }
    tokio::time::sleep(WRITE_TIME).await;
    find(&mut shop.books().rides, id)?.push(user(&headers));
    Ok(Json(json!({"id": id, "driver": user(&headers)})))
}

fn find<T>(list: &mut [T], id: usize) -> Result<&mut T, StatusCode> {
    id.checked_sub(1).and_then(|index| list.get_mut(index)).ok_or(StatusCode::NOT_FOUND)
}

fn user(headers: &HeaderMap) -> String {
    header(headers, "x-user").unwrap_or("guest").into()
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
