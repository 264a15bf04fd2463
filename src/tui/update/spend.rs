//! Keeps the Spend pane's report up to date with its period, its grouping and new spend.

use std::time::Duration;

use strum::VariantArray;

use super::Update;
use crate::model::spend::{Grouping, SpendReport};
use crate::tui::app::Spend;
use crate::tui::keys::KeyAction;
use crate::tui::message::Task;
use crate::tui::tab::Tab;

/// The shortest time between two reports while the spend keeps changing.
const PACE: Duration = Duration::from_secs(5);

impl Update<'_> {
    pub(super) fn regroup(&mut self, action: KeyAction) {
        let spend = &mut self.app.spend;
        match action {
            KeyAction::GroupBy => {
                spend.by = Grouping::VARIANTS[(spend.by as usize + 1) % Grouping::VARIANTS.len()];
            }
            _ => spend.period = (spend.period + 1) % Spend::PERIODS.len(),
        }
        spend.report = None;
        spend.asked = None;
    }

    /// Stores a report, unless the period or the grouping has changed since it was requested.
    pub(super) fn take_spend(&mut self, report: Result<SpendReport, String>) {
        let spend = &mut self.app.spend;
        spend.reading = None;
        if spend.asked.is_some() {
            spend.report = Some(report);
        }
    }

    pub(super) fn follow_spend(&mut self) {
        let (spend, today) = (&mut self.app.spend, self.app.status.spent_today_usd);
        let outdated =
            spend.asked.is_none_or(|(at, then)| then != today && self.clock.since(at) >= PACE);
        if self.app.tab == Tab::Spend
            && self.app.replay.is_none()
            && spend.reading.is_none()
            && outdated
        {
            spend.reading = Some("Reading…".into());
            spend.asked = Some((self.clock, today));
            let (period, by) = spend.wanted(self.clock);
            self.run(Task::ReadSpend(period, by));
        }
    }
}
