//! Pi's model catalogues: the user's own, the downloaded one, and the one in its package.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::branch::ModelName;
use crate::agents::ScanContext;
use crate::agents::shared::jsonc;
use crate::model::session::WindowSource;
use crate::model::status::ProblemKind;
use crate::system::files::Cached;

const PACKAGED: &str = "node_modules/@earendil-works/pi-ai/dist/providers/data";
/// The context window that Pi assumes for a model that the user defines without one.
const CUSTOM_WINDOW: u32 = 128_000;

/// A model's entry in a catalogue. Only these fields are read, as the files also hold API keys.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    id: String,
    /// The kind of model, by default chat. A classifier or image model may share a chat model's id.
    #[serde(rename = "type")]
    kind: Option<String>,
    pub context_window: Option<u32>,
    pub prompt_cache: Option<Lifetimes>,
    pub cost: Prices,
    api: Option<String>,
    compat: Compat,
}

/// Cache lifetimes in seconds.
#[derive(Clone, Copy, Deserialize)]
pub struct Lifetimes {
    pub short: Option<u32>,
    pub long: Option<u32>,
}

/// Prices in dollars per million tokens.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prices {
    pub input: Option<f64>,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Compat {
    force_adaptive_thinking: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ProviderEntry {
    models: Vec<Spec>,
    model_overrides: HashMap<String, Spec>,
}

type Providers = HashMap<String, ProviderEntry>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserFile {
    providers: Providers,
}

/// A packaged catalogue, keyed by API and then by `chat:<id>`.
type PackagedFile = HashMap<String, HashMap<String, Spec>>;

#[derive(Default)]
pub struct Catalogues {
    /// The user's `models.json` in each Pi folder. `downloaded` is keyed by Pi folder too.
    user: HashMap<PathBuf, Cached<UserFile>>,
    downloaded: HashMap<PathBuf, Cached<Providers>>,
    package: Option<PathBuf>,
    /// The packaged catalogue of each provider.
    packaged: HashMap<String, Cached<PackagedFile>>,
}

impl Spec {
    /// Whether Pi can keep this model's cache warm at `effort`. Pi does so by replaying a request
    /// with an output limit of one token, which a fixed thinking budget does not allow.
    pub fn can_be_warmed(&self, effort: Option<&str>) -> bool {
        effort == Some("off")
            || self.api.as_deref() != Some("anthropic-messages")
            || self.compat.force_adaptive_thinking == Some(true)
    }

    fn is_chat(&self) -> bool {
        self.kind.as_deref().is_none_or(|kind| kind == "chat")
    }

    fn over(self, base: Self) -> Self {
        let adaptive = self.compat.force_adaptive_thinking.or(base.compat.force_adaptive_thinking);
        Self {
            context_window: self.context_window.or(base.context_window),
            prompt_cache: self.prompt_cache.or(base.prompt_cache),
            cost: Prices {
                input: self.cost.input.or(base.cost.input),
                cache_read: self.cost.cache_read.or(base.cost.cache_read),
                cache_write: self.cost.cache_write.or(base.cost.cache_write),
            },
            compat: Compat { force_adaptive_thinking: adaptive },
            ..base
        }
    }
}

/// The folder of the catalogues that come with this `pi`.
pub fn package_of(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    real.ancestors().skip(1).map(|folder| folder.join(PACKAGED)).find(|data| data.is_dir())
}

impl Catalogues {
    /// Remembers the package's folder. With `None`, the last one found is kept.
    pub fn locate(&mut self, package: Option<&PathBuf>) {
        self.package = package.cloned().or(self.package.take());
    }

    /// The model's entry, merged from the catalogues as Pi does, and where its window came from.
    pub fn find(
        &mut self,
        root: &Path,
        model: &ModelName,
        scan: &mut ScanContext<'_>,
    ) -> Option<(Spec, WindowSource)> {
        let listed = |entry: &ProviderEntry| {
            entry.models.iter().find(|spec| spec.id == model.id && spec.is_chat()).cloned()
        };
        let user =
            read(self.user.entry(root.to_owned()).or_default(), &root.join("models.json"), scan)
                .and_then(|file| file.providers.get(&model.provider));
        let changes = user.and_then(|entry| entry.model_overrides.get(&model.id)).cloned();
        let custom = user.and_then(listed).map(|spec| Spec {
            context_window: spec.context_window.or(Some(CUSTOM_WINDOW)),
            ..spec
        });
        let own_window = custom.iter().chain(&changes).any(|spec| spec.context_window.is_some());
        let base = custom
            .or_else(|| {
                let file = self.downloaded.entry(root.to_owned()).or_default();
                listed(read(file, &root.join("models-store.json"), scan)?.get(&model.provider)?)
            })
            .or_else(|| self.packaged(model));
        let spec = match (changes, base) {
            (Some(changes), base) => changes.over(base.unwrap_or_default()),
            (None, base) => base?,
        };
        Some((spec, if own_window { WindowSource::AgentSettings } else { WindowSource::Agent }))
    }

    fn packaged(&mut self, model: &ModelName) -> Option<Spec> {
        if model.provider.contains('/') {
            return None;
        }
        let folder = self.package.as_ref()?;
        let file = self.packaged.entry(model.provider.clone()).or_default();
        let apis = file.refresh(&folder.join(format!("{}.json", model.provider)), jsonc::read)?;
        let key = format!("chat:{}", model.id);
        apis.values().find_map(|models| models.get(&key)).cloned()
    }
}

fn read<'c, T: serde::de::DeserializeOwned>(
    file: &'c mut Cached<T>,
    path: &Path,
    scan: &mut ScanContext<'_>,
) -> Option<&'c T> {
    file.refresh(path, jsonc::read);
    if let Some(error) = &file.error {
        let message = format!("Pi's {} cannot be read: {error}", path.display());
        scan.problem(ProblemKind::Agent, message, "correct the file, or set model-window");
    }
    file.value.as_ref()
}
