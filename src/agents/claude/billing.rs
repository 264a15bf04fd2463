//! What a reply adds to its session's bill.

use super::record::{Message, Record, Usage};
use super::summary::Reader;
use crate::agents::shared::pricing::ledger::{Charge, Ledger};
use crate::agents::shared::transcript::conversation::digest;
use crate::model::time::Timestamp;
use crate::system::json::Lazy;

pub fn reply_id(message: &Message<'_>) -> Option<u64> {
    message.id.is_present().then(|| digest(message.id.raw()))
}

pub fn charge(
    ledger: &mut Ledger,
    record: &Record<'_>,
    message: &Message<'_>,
    usage: &Usage<'_>,
    at: Option<Timestamp>,
    reader: Reader<'_>,
) {
    let id = reply_id(message);
    let elsewhere = |owner: Lazy<'_>| owner.is_present() && owner.name() != reader.session_id;
    let replayed = reader.parent.zip(id).is_some_and(|(parent, id)| parent.has_counted(id));
    // A fork copies its history, which has been paid for once already.
    if replayed || elsewhere(record.request_session_id) || elsewhere(record.session_id) {
        return;
    }
    let fast = usage.speed.name() == "fast";
    ledger.count(Charge {
        id,
        at,
        model: &message.model.text().unwrap_or_default(),
        fast,
        tokens: usage.tokens(),
    });
    for (nth, pass) in usage
        .iterations
        .iter()
        .flatten()
        .enumerate()
        .filter(|(_, pass)| pass.kind.name() == "advisor_message")
    {
        let (id, model) = (id.map(|id| digest((id, nth))), pass.model.text().unwrap_or_default());
        ledger.count(Charge { id, at, model: &model, fast: false, tokens: pass.tokens() });
    }
}
