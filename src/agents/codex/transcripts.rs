//! Codex's rollouts as the history finds them.

use std::io;
use std::path::{Path, PathBuf};

use super::identity::{self, Identity};
use super::summary::Summary;
use crate::agents::Transcripts;
use crate::agents::shared::pricing::meter::{self, Paid};
use crate::model::session::Provider;
use crate::model::tokens::{Checkpoint, Counted, Owner};
use crate::system::files;
use crate::system::host::Host;

impl Transcripts for super::Codex {
    fn folders(&self, root: &Path, _: &Host) -> Vec<PathBuf> {
        vec![root.join("sessions"), root.join("archived_sessions")]
    }

    fn name(&self, path: &Path) -> Option<String> {
        identity::thread_of(path).map(|_| files::name_of(path).to_owned())
    }

    fn owner(&self, path: &Path) -> Option<Owner> {
        let Identity { id, parent, is_subagent, cwd, .. } = Identity::read(path)?;
        let session_id = parent.unwrap_or(id).into();
        Some(Owner { provider: Provider::Codex, session_id, is_subagent, cwd, ..Owner::default() })
    }

    fn subagent_id<'p>(&self, path: &'p Path) -> Option<&'p str> {
        identity::thread_of(path)
    }

    fn count(
        &self,
        path: &Path,
        _: &Owner,
        from: Option<Checkpoint>,
        paid: &mut Paid,
    ) -> io::Result<Counted> {
        let identity = Identity::read(path).ok_or(io::ErrorKind::InvalidData)?;
        meter::count::<Summary>(path, from, &identity, paid)
    }
}
