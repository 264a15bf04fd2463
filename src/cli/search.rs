//! `search`: finds sessions of any age by what was said in them.

use anyhow::Result;
use crossterm::style::Color;
use strum::VariantNames;

use super::table::Output;
use super::{Context, join_with_dots, print_json, warn};
use crate::model::request::Query;
use crate::model::search::{Hit, Hits, Search, SearchScope};
use crate::model::spend::parse_time;
use crate::model::text;
use crate::model::time::Timestamp;

#[derive(clap::Args)]
pub struct Args {
    /// Words that the session must all have, in any letter case. With no word, the latest sessions are listed
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// Look only from this time on: 7d, yesterday, 2026-12-24 or '2026-12-24 18:30'
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Where to look, separated by commas
    #[arg(long = "in", value_name = "PARTS", value_delimiter = ',', default_value = "prompts,replies", value_parser = super::one_of::<SearchScope>(SearchScope::VARIANTS))]
    scopes: Vec<SearchScope>,
    /// The most sessions to list
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    limit: std::num::NonZeroUsize,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let search = Search {
        since: args.since,
        scopes: args.scopes.clone(),
        ..Search::of(&args.words.join(" "), args.limit.get())
    };
    let Hits { hits, warnings } = client.query(Query::Search(search))?;
    if context.json {
        print_json(&serde_json::json!({"hits": hits}))?;
    } else if hits.is_empty() {
        let is_narrow = !args.words.is_empty() && !args.scopes.contains(&SearchScope::Tools);
        say!(
            "No session matches.{}",
            if is_narrow { " `--in tools` looks in commands and their output." } else { "" }
        );
    } else {
        let output = Output::detect(context.host());
        say!("{}", hits.iter().map(|hit| describe(hit, output)).collect::<Vec<_>>().join("\n\n"));
    }
    super::mention_filters(client.settings());
    warn(&warnings);
    Ok(())
}

fn describe(hit: &Hit, output: Output) -> String {
    let fitted = |line: String| text::fit(&text::clean(&line), output.width.unwrap_or(usize::MAX));
    let open = hit.is_open.then(|| "open".to_owned());
    let heading = fitted(join_with_dots([Some(hit.label()), hit.title.clone()]));
    let place = fitted(format!(
        "  {}",
        join_with_dots([Some(hit.at.local("%F %R")), hit.cwd.clone(), open])
    ));
    let line = fitted(format!("  {}: {}", hit.kind, hit.text));
    format!(
        "{}\n{}\n{line}",
        output.paint(&heading, Some(Color::DarkCyan)),
        output.paint(&place, Some(Color::DarkGrey))
    )
}
