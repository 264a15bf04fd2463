//! Sets up the terminal, and restores it however the program exits.

use std::io::{self, Stdout};
use std::path::Path;
use std::sync::mpsc::{self, Sender};

use anyhow::{Context, Result};
use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{SynchronizedUpdate, cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};
use rustix::process::{Signal, getpid, kill_process};
use tokio::signal::unix::SignalKind;

use super::app::App;
use super::message::{Message, Outcome};
use super::view;
use crate::system::host::LocalHost;
use crate::system::{files, jobs, signals};

/// The escape sequence that turns on mouse reports for clicks and the wheel only. crossterm's
/// `EnableMouseCapture` would also wake the TUI for every mouse movement.
const REPORT_CLICKS: &str = "\x1b[?1000h\x1b[?1006h";

pub struct Tty {
    /// The terminal and its last frame. `None` at first, and after another program has drawn.
    shown: Option<(Terminal<CrosstermBackend<Stdout>>, Buffer)>,
    read_next: Sender<()>,
}

impl Tty {
    pub fn open(sender: Sender<Message>) -> Result<Self> {
        let print_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if jobs::is_guarded() {
                return;
            }
            restore();
            print_panic(panic);
            std::process::exit(101);
        }));
        let (stop, on_signal) = (SignalKind::from_raw(Signal::TSTP.as_raw()), sender.clone());
        let kinds = [&signals::STOPPING[..], &[stop, SignalKind::quit()]].concat();
        signals::on(&kinds, move |kind| {
            _ = on_signal.send(if kind == stop { Message::Suspend } else { Message::Quit });
        })?;

        let (read_next, may_read) = mpsc::channel();
        let screen = Self { shown: None, read_next };
        enter().context("the terminal cannot be set up")?;
        // The input thread reads the next event only after the last has been handled, so that it
        // cannot take a key meant for an external editor.
        std::thread::Builder::new().spawn(move || {
            while sender.send(event::read().map_or(Message::Quit, Message::Input)).is_ok()
                && may_read.recv().is_ok()
            {}
        })?;
        Ok(screen)
    }

    pub fn read_next(&self) {
        let _ = self.read_next.send(());
    }

    /// Draws the app. Nothing is written to the terminal unless the frame differs from the last
    /// one.
    pub fn draw(&mut self, app: &App) -> Result<()> {
        let Ok(size) = rustix::termios::tcgetwinsize(io::stdout()) else { return Ok(()) };
        let area = if size.ws_col == 0 {
            Rect::new(0, 0, 80, 24)
        } else {
            Rect::new(0, 0, size.ws_col, size.ws_row)
        };
        let frame = view::render(app, area);
        if self.shown.as_ref().is_some_and(|(_, last)| last.area != area) {
            self.drop_terminal();
        }
        let (terminal, last) = match &mut self.shown {
            Some(shown) => shown,
            none => {
                execute!(io::stdout(), Clear(ClearType::All))?;
                let options = TerminalOptions { viewport: Viewport::Fixed(area) };
                let backend = CrosstermBackend::new(io::stdout());
                none.insert((Terminal::with_options(backend, options)?, Buffer::default()))
            }
        };
        if frame != *last {
            // A synchronized update, where supported, keeps a dialog from being seen half drawn.
            io::stdout().sync_update(|_| {
                terminal.draw(|target| target.buffer_mut().clone_from(&frame))
            })??;
            *last = frame;
        }
        Ok(())
    }

    pub fn suspend(&mut self) -> Result<()> {
        self.lend(|| kill_process(getpid(), Signal::STOP))?.context("it cannot be suspended")
    }

    pub fn edit(&mut self, host: &LocalHost, path: &Path) -> Result<Outcome> {
        let editor = host
            .var("VISUAL")
            .or(host.var("EDITOR"))
            .and_then(|editor| shlex::split(editor.to_str()?))
            .unwrap_or_default();
        let Some((program, arguments)) = editor.split_first() else {
            return Ok(Err("no editor is set; set $EDITOR and start again".into()));
        };
        let run = || std::process::Command::new(program).args(arguments).arg(path).status();
        Ok(match self.lend(run)? {
            Ok(status) if status.success() => Ok(format!("Closed {}", path.display())),
            Ok(status) => Err(format!("{program} failed: {status}")),
            Err(error) => Err(format!("{program} could not be started: {error}; check $EDITOR")),
        })
    }

    /// Opens a text in the user's editor, and returns it as it was saved.
    pub fn edit_text(&mut self, host: &LocalHost, text: &str) -> Result<Result<String, String>> {
        let unusable = |error: io::Error| format!("the editor's file cannot be used: {error}");
        let file = tempfile::Builder::new().prefix("message-").suffix(".md").tempfile();
        let file = match file.and_then(|file| std::fs::write(file.path(), text).map(|()| file)) {
            Ok(file) => file,
            Err(error) => return Ok(Err(unusable(error))),
        };
        let edited = self.edit(host, file.path())?;
        Ok(edited.and_then(|_| files::read_text(file.path(), files::MIB).map_err(unusable)))
    }

    fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        self.release();
        let outcome = borrower();
        enter().map(|()| outcome)
    }

    fn release(&mut self) {
        self.drop_terminal();
        restore();
    }

    /// Discards the ratatui terminal. Its destructor shows the cursor, and can panic if that fails,
    /// so the terminal is leaked instead when the cursor cannot be shown.
    fn drop_terminal(&mut self) {
        if let Some((mut terminal, _)) = self.shown.take()
            && terminal.show_cursor().is_err()
        {
            std::mem::forget(terminal);
        }
    }
}

impl Drop for Tty {
    fn drop(&mut self) {
        self.release();
    }
}

/// Returns whether the terminal has closed. This must be polled, because crossterm's wait for input
/// can spin for ever on a closed terminal.
pub fn is_gone() -> bool {
    rustix::termios::tcgetattr(io::stdout()).is_err()
}

/// Copies text to the clipboard through the terminal (OSC 52), which also works over SSH.
pub fn copy(text: &str) -> io::Result<()> {
    execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    execute!(
        io::stdout(),
        EnterAlternateScreen,
        Print(REPORT_CLICKS),
        EnableBracketedPaste,
        cursor::Hide
    )
}

fn restore() {
    let _ = execute!(
        io::stdout(),
        DisableBracketedPaste,
        DisableMouseCapture,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = terminal::disable_raw_mode();
}
