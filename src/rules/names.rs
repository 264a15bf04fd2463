//! Giving each session a name that no other live one has.

use std::collections::HashMap;

use crate::model::observed::Observed;
use crate::model::session::Session;
use crate::model::text;

/// Sessions that would read alike get their branch or, where that is alike too, the start of their id:
/// `api@fix-login`, `api@3fa2`. One that has ended or been resumed does not change a live one's name.
pub fn assign(sessions: &mut [Observed]) {
    let plain = |Observed { session, facts }: &Observed| {
        text::excerpt(facts.given_name.as_deref().unwrap_or(session.project()), 40)
    };
    let mut alike: HashMap<String, Vec<usize>> = HashMap::new();
    for (at, observed) in sessions.iter().enumerate() {
        alike.entry(plain(observed)).or_default().push(at);
    }
    for (name, group) in alike {
        for &at in &group {
            let own = &sessions[at].session;
            let others =
                group.iter().filter(|other| **other != at).map(|other| &sessions[*other].session);
            let rivals: Vec<&Session> =
                others.filter(|other| own.is_over() || !other.is_over()).collect();
            sessions[at].session.name = if rivals.is_empty() {
                name.clone()
            } else {
                format!("{name}@{}", mark(own, &rivals))
            };
        }
    }
}

fn mark(own: &Session, rivals: &[&Session]) -> String {
    let start: String = own.short_id.chars().take(4).collect();
    match &own.branch {
        Some(branch) if rivals.iter().all(|other| other.branch != own.branch) => branch.clone(),
        _ if rivals.iter().all(|other| !other.short_id.starts_with(&start)) => start,
        _ if rivals.iter().all(|other| other.short_id != own.short_id) => own.short_id.clone(),
        _ => text::clean(&own.session_id),
    }
}
