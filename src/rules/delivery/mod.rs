//! A message's way to an agent: planned or queued, checked by the gate, recorded, and then looked for
//! in the transcript.

pub mod gate;
pub mod outbox;
pub mod plan;
pub mod receipt;
#[cfg(test)]
mod tests;
pub mod text;
