//! The ABI's functions for headers and bodies, and for going on or answering.

use anyhow::{Result, ensure};
use bytes::Bytes;
use config::Settings;
use http::HeaderMap;

use super::{Caller, Gift, Status, put};
use crate::filter::guest::{Span, open};
use crate::filter::message::Message;
use crate::filter::state::{LocalReply, Side, State};

/// A filter's trailers are always empty, and what it writes there is dropped.
fn headers(state: &mut State, map: u32) -> Option<&mut Message> {
    match map {
        0 => Some(&mut state.stream.request),
        2 => Some(&mut state.stream.response),
        6 => Some(&mut state.calls.shown),
        _ => None,
    }
}

/// For a stream or its body.
fn side(number: u32) -> Option<Side> {
    [Side::Request, Side::Response].get(number as usize).copied()
}

fn buffer(state: &mut State, buffer: u32) -> Option<Bytes> {
    let text = |it: &Option<Settings>| it.as_ref().map_or("", Settings::text).to_owned().into();
    match buffer {
        4 => state.calls.shown.body.clone(),
        6 => Some(text(&state.grants.config.vm_config)),
        7 => Some(text(&state.grants.config.config)),
        _ => state.stream.message(side(buffer)?).body.clone(),
    }
}

/// The part of a buffer of this length that a filter means.
fn part(Span(start, most): Span, length: usize) -> std::ops::Range<usize> {
    (start as usize).min(length)..(start as usize + most as usize).min(length)
}

pub(super) fn get_buffer(caller: &mut Caller, kind: u32, range: Span, out: Span) -> Result<Gift> {
    let bytes = buffer(caller.data_mut(), kind).map(|all| all.slice(part(range, all.len())));
    Ok(Gift(bytes, out))
}

pub(super) fn get_buffer_size(
    caller: &mut Caller,
    kind: u32,
    out: u32,
    flags: u32,
) -> Result<Status> {
    let Some(bytes) = buffer(caller.data_mut(), kind) else { return Ok(Status::NotFound) };
    put(caller, flags, [0; 4])?;
    put(caller, out, (bytes.len() as u32).to_le_bytes())
}

pub(super) fn set_buffer(
    caller: &mut Caller,
    kind: u32,
    range: Span,
    value: Span,
) -> Result<Status> {
    let (memory, State { stream, grants, .. }) = open(caller)?;
    ensure!(grants.config.buffer, "it changed a body, which needs `buffer = true`");
    let Some(body) = side(kind).and_then(|side| stream.message(side).body.as_mut()) else {
        return Ok(Status::NotFound);
    };
    let replaced = part(range, body.len());
    let parts = [&body[..replaced.start], memory.read(value)?, &body[replaced.end..]];
    let length: usize = parts.iter().map(|part| part.len()).sum();
    ensure!(
        length <= body.len().max(*grants.config.memory),
        "it made a body larger than its `memory`"
    );
    *body = parts.concat().into();
    Ok(Status::Ok)
}

pub(super) fn get_headers(caller: &mut Caller, map: u32, out: Span) -> Result<Gift> {
    let list = headers(caller.data_mut(), map).map(|it| it.encode());
    Ok(Gift(Some(list.unwrap_or_else(|| Message::default().encode()).into()), out))
}

pub(super) fn get_headers_size(caller: &mut Caller, map: u32, out: u32) -> Result<Status> {
    let size = headers(caller.data_mut(), map).map_or(0, |it| it.encode().len() as u32);
    put(caller, out, size.to_le_bytes())
}

pub(super) fn set_headers(caller: &mut Caller, map: u32, list: Span) -> Result<Status> {
    let (memory, state) = open(caller)?;
    state.stream.charge(list.1 as usize)?;
    if let Some(message) = headers(state, map) {
        let body = message.body.take();
        *message = Message::decode(memory.read(list)?)?;
        message.body = body;
    }
    Ok(Status::Ok)
}

pub(super) fn get_header(caller: &mut Caller, map: u32, name: Span, out: Span) -> Result<Gift> {
    let (memory, state) = open(caller)?;
    let name = memory.read(name)?;
    let value = headers(state, map).and_then(|message| message.get(name));
    Ok(Gift(value, out))
}

pub(super) fn add_header(caller: &mut Caller, map: u32, name: Span, value: Span) -> Result<Status> {
    let (memory, state) = open(caller)?;
    state.stream.charge(name.1 as usize + value.1 as usize)?;
    if let Some(message) = headers(state, map) {
        message.add(memory.read(name)?, memory.read(value)?)?;
    }
    Ok(Status::Ok)
}

pub(super) fn replace_header(
    caller: &mut Caller,
    map: u32,
    name: Span,
    value: Span,
) -> Result<Status> {
    remove_header(caller, map, name)?;
    add_header(caller, map, name, value)
}

pub(super) fn remove_header(caller: &mut Caller, map: u32, name: Span) -> Result<Status> {
    let (memory, state) = open(caller)?;
    if let Some(message) = headers(state, map) {
        message.remove(memory.read(name)?);
    }
    Ok(Status::Ok)
}

pub(super) fn resume(caller: &mut Caller, stream: u32) -> Result<Status> {
    let Some(side) = side(stream) else { return Ok(Status::Unimplemented) };
    caller.data_mut().stream.paused.take_if(|paused| *paused == side);
    Ok(Status::Ok)
}

/// Envoy would drop the connection. A client that has an answer is less likely to try again.
pub(super) fn close(caller: &mut Caller, stream: u32) -> Result<Status> {
    let Some(side) = side(stream) else { return Ok(Status::BadArgument) };
    let status = if side == Side::Request { 403 } else { 502 };
    let reply = LocalReply { status, headers: HeaderMap::new(), body: Bytes::new() };
    caller.data_mut().stream.reply.get_or_insert(reply);
    Ok(Status::Ok)
}

pub(super) fn reply(
    caller: &mut Caller,
    status: u32,
    _details: Span,
    body: Span,
    headers: Span,
    _grpc_status: i32,
) -> Result<Status> {
    let (memory, state) = open(caller)?;
    state.stream.charge(headers.1 as usize)?;
    let headers = Message::decode(memory.read(headers)?)?.into_headers();
    let body = Bytes::copy_from_slice(memory.read(body)?);
    state.stream.reply.get_or_insert(LocalReply { status, headers, body });
    Ok(Status::Ok)
}
