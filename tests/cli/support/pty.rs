//! The binary in a pseudo-terminal, with an emulator to read its screen.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use rustix::process::{Pid, Signal, kill_process};

use super::{BINARY, Home, eventually, wait_until};

pub struct Pty {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    writer: Box<dyn Write + Send>,
    pub terminal: Arc<Mutex<vt100::Parser>>,
}

pub fn size(cols: u16, rows: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}

pub fn command(home: &Home, args: &[&str]) -> CommandBuilder {
    let mut command = CommandBuilder::new(BINARY);
    command.args(args);
    command.env_clear();
    home.environment().into_iter().for_each(|(name, value)| command.env(name, value));
    command.env("TERM", "xterm-256color");
    command.cwd(&home.root);
    command
}

/// A terminal with synchronized output shows a frame only when it is whole.
fn ends_inside_frame(output: &[u8]) -> bool {
    let last = |mark: &str| memchr::memmem::rfind(output, mark.as_bytes());
    last("\x1b[?2026h") > last("\x1b[?2026l")
}

impl Pty {
    pub fn run(home: &Home, args: &[&str]) -> Self {
        Self::start(command(home, args), size(120, 30))
    }

    pub fn start(command: CommandBuilder, size: PtySize) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let child = pair.slave.spawn_command(command).unwrap();
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(
            size.rows.try_into().unwrap(),
            size.cols.try_into().unwrap(),
            0,
        )));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), Arc::clone(&terminal));
        std::thread::spawn(move || {
            let (mut buffer, mut held) = ([0; 4096], Vec::new());
            while let Ok(read @ 1..) = reader.read(&mut buffer) {
                held.extend(&buffer[..read]);
                if !ends_inside_frame(&held) {
                    shared.lock().unwrap().process(&std::mem::take(&mut held));
                }
            }
        });
        Self { child, writer: pair.master.take_writer().unwrap(), master: pair.master, terminal }
    }

    pub fn screen(&self) -> String {
        let terminal = self.terminal.lock().unwrap();
        terminal.screen().rows(0, terminal.screen().size().1.get()).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        assert!(
            eventually(|| self.screen().contains(text)),
            "{text:?} never showed:\n{}",
            self.screen()
        );
        self
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.writer.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, size: PtySize) -> &mut Self {
        self.terminal
            .lock()
            .unwrap()
            .screen_mut()
            .set_size(size.rows.try_into().unwrap(), size.cols.try_into().unwrap());
        self.master.resize(size).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap(), signal)
            .unwrap();
        self
    }

    #[track_caller]
    pub fn is_restored(&mut self) -> &mut Self {
        wait_until("the terminal to be given back", || {
            let terminal = self.terminal.lock().unwrap();
            let screen = terminal.screen();
            !screen.alternate_screen()
                && !screen.hide_cursor()
                && !screen.bracketed_paste()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
        self
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> u32 {
        assert!(
            eventually(|| self.child.try_wait().unwrap().is_some()),
            "it did not exit:\n{}",
            self.screen()
        );
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
