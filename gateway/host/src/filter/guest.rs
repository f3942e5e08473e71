//! A filter's memory, as the host's functions read and write it. A wrong address is a trap.

use wasmtime::{Caller, Result, format_err};

use super::state::State;

/// An address and a length.
#[derive(Clone, Copy)]
pub(super) struct Span(pub u32, pub u32);

pub(super) struct Memory<'a>(&'a mut [u8]);

impl Memory<'_> {
    pub(super) fn read(&self, Span(start, length): Span) -> Result<&[u8]> {
        self.0.get(start as usize..start as usize + length as usize).ok_or_else(outside)
    }

    pub(super) fn slice(&mut self, Span(start, length): Span) -> Result<&mut [u8]> {
        self.0.get_mut(start as usize..start as usize + length as usize).ok_or_else(outside)
    }

    pub(super) fn number(&self, at: u32) -> Result<u32> {
        Ok(u32::from_le_bytes(self.read(Span(at, 4))?.try_into()?))
    }

    pub(super) fn write(&mut self, at: u32, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref();
        self.slice(Span(at, bytes.len().try_into()?)).map(|room| room.copy_from_slice(bytes))
    }
}

pub(super) fn open<'a>(caller: &'a mut Caller<'_, State>) -> Result<(Memory<'a>, &'a mut State)> {
    let (memory, _) = caller.data().guest.as_ref().ok_or_else(too_early)?;
    let (memory, state) = memory.clone().data_and_store_mut(caller);
    Ok((Memory(memory), state))
}

/// Copies `bytes` into room that the filter makes, and writes their address and length to `out`.
pub(super) async fn give(caller: &mut Caller<'_, State>, bytes: &[u8], out: Span) -> Result<()> {
    let (_, allocate) = caller.data().guest.clone().ok_or_else(too_early)?;
    let length = u32::try_from(bytes.len())?;
    // The Go SDK can't allocate nothing.
    let start = if length == 0 { 0 } else { allocate.call_async(&mut *caller, length).await? };
    wasmtime::ensure!(start != 0 || length == 0, "it could not allocate {length} bytes");
    let (mut memory, _) = open(caller)?;
    memory.write(start, bytes)?;
    memory.write(out.0, start.to_le_bytes())?;
    memory.write(out.1, length.to_le_bytes())
}

fn outside() -> wasmtime::Error {
    format_err!("it gave the gateway an address outside its memory")
}

fn too_early() -> wasmtime::Error {
    format_err!("it called the gateway before `_initialize` or `_start`")
}
