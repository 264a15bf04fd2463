//! The dashboard's server: who gets in, and what they can see and do.

mod access;
mod sessions;
