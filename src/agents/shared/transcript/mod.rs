//! Reading a transcript in terms that hold for every agent.

pub mod activity;
pub mod calls;
pub mod conversation;
pub mod edits;
pub mod json_lines;
pub mod markup;
pub mod patched;
pub mod search;
pub mod store;
pub mod timeline;
