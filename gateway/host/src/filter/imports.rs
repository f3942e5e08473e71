//! The ABI's functions. The Rust SDK panics on a status that it doesn't expect, so each function
//! gives only those that the SDKs know. Where none fits, it traps with a message of our own.

mod messages;

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use telemetry::FilterMetricKind;
use tokio::time::Instant;
use wasmtime::{Error as Trap, ExternType, Linker, Module, Val, ValType};

use super::calls::Call;
use super::guest::{Span, give, open};
use super::message::Message;
use super::state::{ROOT, State};
use super::{properties, wasi};
use crate::log::{self, Level};

type Caller<'a> = wasmtime::Caller<'a, State>;

#[derive(Clone, Copy)]
enum Status {
    Ok = 0,
    NotFound = 1,
    BadArgument = 2,
    CasMismatch = 8,
    InternalFailure = 10,
    Unimplemented = 12,
}

/// A value for the filter, or none, and where its address and length are to be written.
struct Gift(Option<Bytes>, Span);

/// Defines functions of the module `env`. Each parameter is a number, or a `Span` of two. Those that
/// are `giving` return a `Gift`, and have to call back into the filter to hand it over.
macro_rules! define {
    ($linker:ident $mode:ident, $($name:literal => $function:ident($($one:tt),*);)*) => {$(
        define!(@ ($linker $mode $name $function) [] [] $($one)*);
    )*};
    (@ $head:tt [$($in:tt)*] [$($out:tt)*] Span $($rest:tt)*) => {
        define!(@ $head [$($in)* a: u32, b: u32,] [$($out)* Span(a, b),] $($rest)*)
    };
    (@ $head:tt [$($in:tt)*] [$($out:tt)*] $kind:tt $($rest:tt)*) => {
        define!(@ $head [$($in)* a: $kind,] [$($out)* a,] $($rest)*)
    };
    (@ ($linker:ident plain $name:literal $function:ident) [$($in:tt)*] [$($out:tt)*]) => {
        $linker.func_wrap("env", $name, |mut caller: Caller<'_>, $($in)*| {
            $function(&mut caller, $($out)*).map(|it| it as u32).map_err(Trap::from_anyhow)
        })?
    };
    (@ ($linker:ident giving $name:literal $function:ident) [$($in:ident: $kind:ty,)*] [$($out:tt)*]) => {
        $linker.func_wrap_async("env", $name, |mut caller, ($($in,)*): ($($kind,)*)| {
            let gift = $function(&mut caller, $($out)*);
            Box::new(hand_over(caller, gift))
        })?
    };
}

pub(super) fn add(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    use messages::*;
    define! { linker plain,
        "proxy_log" => write_log(u32, Span);
        "proxy_get_log_level" => log_level(u32);
        "proxy_get_current_time_nanoseconds" => time(u32);
        "proxy_set_tick_period_milliseconds" => set_tick_period(u32);
        "proxy_set_effective_context" => set_context(u32);
        "proxy_done" => done();
        "proxy_get_buffer_status" => get_buffer_size(u32, u32, u32);
        "proxy_set_buffer_bytes" => set_buffer(u32, Span, Span);
        "proxy_get_header_map_size" => get_headers_size(u32, u32);
        "proxy_set_header_map_pairs" => set_headers(u32, Span);
        "proxy_add_header_map_value" => add_header(u32, Span, Span);
        "proxy_replace_header_map_value" => replace_header(u32, Span, Span);
        "proxy_remove_header_map_value" => remove_header(u32, Span);
        "proxy_continue_stream" => resume(u32);
        "proxy_close_stream" => close(u32);
        "proxy_send_local_response" => reply(u32, Span, Span, Span, i32);
        "proxy_http_call" => call(Span, Span, Span, Span, u32, u32);
        "proxy_set_property" => set_property(Span, Span);
        "proxy_set_shared_data" => set_shared(Span, Span, u32);
        "proxy_define_metric" => define_metric(u32, Span, u32);
        "proxy_increment_metric" => add_to_metric(u32, i64);
        "proxy_record_metric" => record_metric(u32, u64);
        "proxy_get_metric" => get_metric(u32, u32);
    }
    define! { linker giving,
        "proxy_get_buffer_bytes" => get_buffer(u32, Span, Span);
        "proxy_get_header_map_pairs" => get_headers(u32, Span);
        "proxy_get_header_map_value" => get_header(u32, Span, Span);
        "proxy_get_status" => get_call_status(u32, Span);
        "proxy_get_property" => get_property(Span, Span);
        "proxy_get_shared_data" => get_shared(Span, Span, u32);
    }
    linker.func_wrap("env", "emscripten_notify_memory_growth", |_: u32| {}).map(drop)
}

/// Those of the module's imports that only ever give an error.
pub(super) fn add_unserved(linker: &mut Linker<State>, module: &Module) -> wasmtime::Result<()> {
    for import in module.imports() {
        let ExternType::Func(kind) = import.ty() else { continue };
        let error = match (import.module(), import.name().strip_prefix("proxy_")) {
            ("env", Some("grpc_call" | "grpc_stream")) => Status::InternalFailure as i32,
            ("env", Some("register_shared_queue")) => Status::Unimplemented as i32,
            (
                "env",
                Some(
                    "grpc_send"
                    | "grpc_cancel"
                    | "grpc_close"
                    | "call_foreign_function"
                    | "resolve_shared_queue"
                    | "enqueue_shared_queue"
                    | "dequeue_shared_queue",
                ),
            ) => Status::NotFound as i32,
            (wasi::MODULE, _) => wasi::refusal(import.name()),
            _ => continue,
        };
        if matches!(Vec::from_iter(kind.results())[..], [ValType::I32]) {
            linker.func_new(import.module(), import.name(), kind, move |_, _, results| {
                results.fill(Val::I32(error));
                Ok(())
            })?;
        }
    }
    Ok(())
}

async fn hand_over(mut caller: Caller<'_>, gift: Result<Gift>) -> wasmtime::Result<u32> {
    let Gift(Some(value), out) = gift.map_err(Trap::from_anyhow)? else {
        return Ok(Status::NotFound as u32);
    };
    give(&mut caller, &value, out).await.map(|()| Status::Ok as u32)
}

fn put(caller: &mut Caller, out: u32, number: impl AsRef<[u8]>) -> Result<Status> {
    open(caller)?.0.write(out, number)?;
    Ok(Status::Ok)
}

fn write_log(caller: &mut Caller, level: u32, Span(start, length): Span) -> Result<Status> {
    let (memory, state) = open(caller)?;
    let text = String::from_utf8_lossy(memory.read(Span(start, length.min(log::MAX_LINE as u32)))?);
    match level {
        0 | 1 => {}
        2 => state.log.push(Level::Info, &text),
        3 => state.log.push(Level::Warn, &text),
        4 | 5 => state.log.push(Level::Error, &text),
        _ => return Ok(Status::BadArgument),
    }
    // The SDKs log a panic as critical.
    if level == 5 {
        state.log.panic = Some(log::cut(&text));
    }
    Ok(Status::Ok)
}

fn log_level(caller: &mut Caller, out: u32) -> Result<Status> {
    const INFO: u32 = 2;
    put(caller, out, INFO.to_le_bytes())
}

fn time(caller: &mut Caller, out: u32) -> Result<Status> {
    put(caller, out, wasi::time_of_day().to_le_bytes())
}

fn set_tick_period(caller: &mut Caller, milliseconds: u32) -> Result<Status> {
    let period = Duration::from_millis(milliseconds.into());
    caller.data_mut().timer = (milliseconds > 0).then(|| (period, Instant::now() + period));
    Ok(Status::Ok)
}

/// An instance has one request at most, so there is nothing to switch.
fn set_context(caller: &mut Caller, id: u32) -> Result<Status> {
    let exists = id == ROOT || (id != 0 && id == caller.data().stream.id);
    Ok(if exists { Status::Ok } else { Status::BadArgument })
}

fn done(caller: &mut Caller) -> Result<Status> {
    let was_lingering = std::mem::take(&mut caller.data_mut().stream.is_lingering);
    Ok(if was_lingering { Status::Ok } else { Status::NotFound })
}

fn call(
    caller: &mut Caller,
    upstream: Span,
    headers: Span,
    body: Span,
    _trailers: Span,
    milliseconds: u32,
    out: u32,
) -> Result<Status> {
    let (mut memory, state) = open(caller)?;
    let to = state.grants.upstream(&String::from_utf8_lossy(memory.read(upstream)?)).cloned();
    let request = Call::request(&Message::decode(memory.read(headers)?)?, memory.read(body)?);
    let (to, request) = match (to, request.map_err(|why| why.to_string())) {
        (Ok(to), Ok(request)) => (to, request),
        (Err(why), _) | (_, Err(why)) => {
            state.log.push(Level::Warn, &format!("a call was refused: {why}"));
            return Ok(Status::BadArgument);
        }
    };
    let (request_id, timeout) =
        (state.stream.facts.request_id.clone(), Duration::from_millis(milliseconds.into()));
    let Some(id) = state.calls.add(Call { to, request, request_id, timeout }) else {
        return Ok(Status::InternalFailure);
    };
    memory.write(out, id.to_le_bytes())?;
    Ok(Status::Ok)
}

fn get_call_status(caller: &mut Caller, code: u32, message: Span) -> Result<Gift> {
    let status = caller.data().calls.shown.pseudo(":status");
    let status: Option<u32> = status.and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    put(caller, code, status.unwrap_or(0).to_le_bytes())?;
    Ok(Gift(Some(Bytes::new()), message))
}

fn get_property(caller: &mut Caller, path: Span, out: Span) -> Result<Gift> {
    let (memory, state) = open(caller)?;
    let value =
        properties::get(&properties::name(memory.read(path)?), &state.stream, &state.grants);
    Ok(Gift(value, out))
}

fn set_property(caller: &mut Caller, path: Span, value: Span) -> Result<Status> {
    let (memory, state) = open(caller)?;
    state.stream.charge(path.1 as usize + value.1 as usize)?;
    properties::set(properties::name(memory.read(path)?), memory.read(value)?, &mut state.stream)?;
    Ok(Status::Ok)
}

fn get_shared(caller: &mut Caller, key: Span, out: Span, version_out: u32) -> Result<Gift> {
    let (mut memory, state) = open(caller)?;
    let (value, version) = state.shared.get(memory.read(key)?).unzip();
    memory.write(version_out, version.unwrap_or(0).to_le_bytes())?;
    Ok(Gift(value, out))
}

fn set_shared(caller: &mut Caller, key: Span, value: Span, expected: u32) -> Result<Status> {
    let (memory, state) = open(caller)?;
    let room = *state.grants.config.max_storage;
    let is_set = state.shared.set(memory.read(key)?, memory.read(value)?, expected, room)?;
    Ok(if is_set { Status::Ok } else { Status::CasMismatch })
}

fn define_metric(caller: &mut Caller, kind: u32, name: Span, out: u32) -> Result<Status> {
    use FilterMetricKind::{Counter, Gauge, Histogram};
    let Some(kind) = [Counter, Gauge, Histogram].get(kind as usize) else {
        return Ok(Status::BadArgument);
    };
    let (memory, state) = open(caller)?;
    let id = state.shared.define_metric(&state.grants.name, *kind, memory.read(name)?);
    put(caller, out, id.to_le_bytes())
}

fn add_to_metric(caller: &mut Caller, id: u32, amount: i64) -> Result<Status> {
    let Some(metric) = caller.data().shared.metric(id) else { return Ok(Status::NotFound) };
    Ok(if metric.add(amount) { Status::Ok } else { Status::BadArgument })
}

fn record_metric(caller: &mut Caller, id: u32, value: u64) -> Result<Status> {
    let Some(metric) = caller.data().shared.metric(id) else { return Ok(Status::NotFound) };
    metric.record(value);
    Ok(Status::Ok)
}

fn get_metric(caller: &mut Caller, id: u32, out: u32) -> Result<Status> {
    let Some(metric) = caller.data().shared.metric(id) else { return Ok(Status::NotFound) };
    metric.value().map_or(Ok(Status::BadArgument), |value| put(caller, out, value.to_le_bytes()))
}
