//! Holds off a Mac's idle sleep while unattended work needs the machine.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::system::host::LocalHost;

pub const CAFFEINATE: &str = "caffeinate";

pub struct Awake {
    /// `None` where there is no such program, as on Linux, or after it has failed to start.
    program: Option<PathBuf>,
    child: Option<Child>,
}

impl Awake {
    pub fn new(host: &LocalHost) -> Self {
        Self { program: host.find_program(CAFFEINATE), child: None }
    }

    pub fn set(&mut self, is_needed: bool) {
        if !is_needed {
            if let Some(mut child) = self.child.take() {
                let _ = child.kill().and_then(|()| child.wait());
            }
        } else if let (Some(program), None) = (&self.program, &self.child) {
            // With `-w`, the program ends by itself if this process is killed.
            let mut command = Command::new(program);
            command.args(["-i", "-w", &std::process::id().to_string()]);
            match command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
                Ok(child) => self.child = Some(child),
                Err(error) => {
                    tracing::warn!("{CAFFEINATE} could not be started: {error}");
                    self.program = None;
                }
            }
        }
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.set(false);
    }
}
