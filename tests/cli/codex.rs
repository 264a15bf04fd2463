mod cost;
mod mock;
mod rollout;
mod samples;
mod server;
mod sessions;
