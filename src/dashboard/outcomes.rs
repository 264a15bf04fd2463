//! Remembers what came of each ticket, so that a client that lost the reply can ask again without
//! the action being done twice.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use super::wire::Done;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::Ticket;
use crate::system::jobs::locked;

const MOST: usize = 512;

#[derive(Default)]
pub struct Outcomes(Mutex<VecDeque<Offered>>);

struct Offered {
    ticket: Ticket,
    device: String,
    outcome: Arc<OnceLock<ApiResult<Done>>>,
}

pub enum Use {
    First(ApiResult<Done>),
    /// The ticket was used before, with this outcome, or is not known.
    Again(ApiResult<Done>),
}

impl Outcomes {
    pub fn offer(&self, ticket: &Ticket, device: &str) {
        let mut offered = locked(&self.0);
        if offered.len() == MOST {
            offered.pop_front();
        }
        let (ticket, device) = (ticket.clone(), device.to_owned());
        offered.push_back(Offered { ticket, device, outcome: Arc::default() });
    }

    /// Runs `commit` at a ticket's first use. A second use waits for the first to end.
    pub fn redeem(
        &self,
        ticket: &Ticket,
        device: &str,
        commit: impl FnOnce() -> ApiResult<Done>,
    ) -> Use {
        let is_it = |offered: &&Offered| offered.ticket == *ticket && offered.device == device;
        let cell = locked(&self.0).iter().find(is_it).map(|offered| Arc::clone(&offered.outcome));
        let Some(cell) = cell else { return Use::Again(Err(forgotten())) };
        let mut is_first = false;
        let outcome = cell.get_or_init(|| {
            is_first = true;
            commit()
        });
        if is_first { Use::First(outcome.clone()) } else { Use::Again(outcome.clone()) }
    }
}

fn forgotten() -> ApiError {
    ErrorKind::OutcomeUnknown.because("the dashboard has no record of that, perhaps because it has restarted; look before you ask again")
}
