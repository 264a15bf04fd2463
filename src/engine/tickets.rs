//! A ticket stands for exactly what a person was shown. It is valid once, for two minutes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use crate::model::caller::Caller;
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::Ticket;
use crate::model::time::Timestamp;
use crate::system::files;
use crate::system::jobs::locked;

const LIFETIME: Duration = Duration::from_mins(2);
const MOST: usize = 256;

/// The unredeemed tickets, oldest first.
pub struct Tickets<T>(Mutex<VecDeque<Issued<T>>>);

struct Issued<T> {
    ticket: Ticket,
    to: Caller,
    /// When the ticket was issued, in wall-clock time, which advances while the machine sleeps.
    at: Timestamp,
    action: T,
}

impl<T> Default for Tickets<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Tickets<T> {
    pub fn issue(&self, action: T, to: &Caller, now: Timestamp) -> ApiResult<Ticket> {
        let ticket = Ticket::from(files::random_id().map_err(ApiError::failed)?);
        let mut issued = locked(&self.0);
        if issued.len() == MOST {
            issued.pop_front();
        }
        issued.push_back(Issued { ticket: ticket.clone(), to: to.clone(), at: now, action });
        Ok(ticket)
    }

    pub fn knows(&self, ticket: &Ticket) -> bool {
        locked(&self.0).iter().any(|issued| issued.ticket == *ticket)
    }

    pub fn redeem(&self, ticket: &Ticket, by: &Caller, now: Timestamp) -> ApiResult<T> {
        let mut issued = locked(&self.0);
        let at = issued.iter().position(|issued| issued.ticket == *ticket && issued.to == *by);
        let found = at.and_then(|at| issued.remove(at));
        let valid = found.filter(|issued| (issued.at..=issued.at + LIFETIME).contains(&now));
        valid.map(|issued| issued.action).ok_or_else(|| {
            ApiError::refused("nothing was done: a confirmation works only once, and within two minutes of the preview; try again")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_once_for_two_minutes_and_for_its_own_caller() {
        let (tickets, at) = (Tickets::default(), |seconds| Timestamp::from_seconds(seconds));
        let issue = |action| tickets.issue(action, &Caller::Local, at(1_000.0)).unwrap();
        let redeem = |ticket, seconds| tickets.redeem(ticket, &Caller::Local, at(seconds)).ok();
        let (first, late, early) = (issue("first"), issue("late"), issue("early"));
        assert!(tickets.redeem(&first, &Caller::Remote("phone".into()), at(1_001.0)).is_err());
        assert_eq!([redeem(&first, 1_120.0), redeem(&first, 1_120.0)], [Some("first"), None]);
        assert_eq!([redeem(&late, 1_121.0), redeem(&early, 999.0)], [None, None]);
    }
}
