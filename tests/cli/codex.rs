mod cost;
mod mock;
pub mod rollout;
mod samples;
mod server;
mod sessions;
