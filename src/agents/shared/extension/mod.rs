//! Our scripts that run inside an agent. Each keeps a state file, and takes requests on a socket.

pub mod channel;
pub mod script;
pub mod states;
