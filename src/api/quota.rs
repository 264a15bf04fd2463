//! Which sessions have spent an account's usage windows.

use super::Client;
use crate::engine::spend::collect::Progress;
use crate::model::error::ApiResult;
use crate::model::observed::Observed;
use crate::model::quota::{AccountQuota, RateLimit};
use crate::model::spend::{Grouping, Period, SpendRow};

impl Client {
    /// Returns what each of the account's sessions has spent in the window, the dearest first.
    pub fn spenders(
        &self,
        account: &AccountQuota,
        window: &RateLimit,
        progress: &mut dyn FnMut(Progress),
    ) -> ApiResult<Vec<SpendRow>> {
        let (Some(since), None) = (window.began_at(), &account.host) else { return Ok(Vec::new()) };
        let mut members = self.glance_with_old();
        members.retain(|Observed { session, facts }| {
            session.provider == account.provider && facts.account.name == account.account
        });
        let mut rows = self.report(Period::since(since), Grouping::Session, progress)?.rows;
        rows.retain(|row| members.iter().any(|member| *member.session.session_id == row.key));
        Ok(rows)
    }
}
