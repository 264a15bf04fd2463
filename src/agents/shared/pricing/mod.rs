//! From tokens to dollars.

pub mod catalog;
pub mod ledger;
