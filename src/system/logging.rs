//! Log lines of the form `<time> <level> <message>`, to the console and to rotating files.

use std::fmt::Write as _;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::field::Field;
use tracing::{Level, Metadata, Subscriber};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::files::{self, MIB};
use crate::model::text;
use crate::model::time::Timestamp;

const FILE_PREFIX: &str = "agent-watchdog";
const DAYS_KEPT: usize = 7;
const BYTES_A_DAY: u64 = 10 * MIB;

static VERBOSE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
pub enum Console {
    /// Warnings and errors to standard error, the rest to standard output.
    Split,
    Stderr,
    /// For a service manager, whose own log files nothing rotates.
    ErrorsOnly,
    Silent,
}

pub fn start(console: Console, dir: Option<PathBuf>, verbose: bool) {
    set_verbose(verbose);
    let file = dir.map(|dir| Mutex::new(LogFile { dir, appender: None, day: 0, written: 0 }));
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(Logger { console, file }),
    );
}

pub fn set_verbose(verbose: bool) {
    VERBOSE.store(verbose, Ordering::Relaxed);
}

pub fn newest_file(dir: &Path) -> Option<PathBuf> {
    files::list(dir).into_iter().rfind(|path| files::name_of(path).starts_with(FILE_PREFIX))
}

struct Logger {
    console: Console,
    file: Option<Mutex<LogFile>>,
}

impl<S: Subscriber> Layer<S> for Logger {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        if level > Level::INFO && !VERBOSE.load(Ordering::Relaxed) {
            return;
        }
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn std::fmt::Debug| {
            let _ = write!(message, "{value:?}");
        });
        let now = Timestamp::now();
        let line =
            format!("{now} {:<5} {}\n", level.as_str().to_lowercase(), text::clean(&message));
        // A closed pipe or a full disk is no reason to stop watching.
        let _ = match self.console {
            Console::Silent => Ok(()),
            Console::ErrorsOnly if level > Level::ERROR => Ok(()),
            Console::Split if level > Level::WARN => std::io::stdout().write_all(line.as_bytes()),
            _ => std::io::stderr().write_all(line.as_bytes()),
        };
        if let Some(Ok(mut file)) = self.file.as_ref().map(Mutex::lock) {
            file.write(&line, now);
        }
    }
}

struct LogFile {
    dir: PathBuf,
    appender: Option<RollingFileAppender>,
    day: i64,
    written: u64,
}

impl LogFile {
    fn write(&mut self, line: &str, now: Timestamp) {
        let day = now.millis() / 86_400_000;
        if day != self.day {
            (self.day, self.written) = (day, 0);
        }
        if self.written > BYTES_A_DAY {
            return;
        }
        if (self.appender.is_none() || !self.dir.exists())
            && files::create_private_dir(&self.dir).is_ok()
        {
            let builder =
                RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
            self.appender =
                builder.filename_prefix(FILE_PREFIX).filename_suffix("log").build(&self.dir).ok();
        }
        if let Some(appender) = &mut self.appender {
            self.written += line.len() as u64;
            let full = if self.written > BYTES_A_DAY {
                "today's log is full; it goes on tomorrow\n"
            } else {
                ""
            };
            let _ = appender.write_all([line, full].concat().as_bytes());
        }
    }
}
