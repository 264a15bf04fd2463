//! Reading a transcript in terms that hold for every agent.

pub mod activity;
pub mod calls;
pub mod conversation;
pub mod markup;
pub mod timeline;
