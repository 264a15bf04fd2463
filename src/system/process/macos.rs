//! One process's state, from one system call. Running `ps` on every scan would cost far more.

use std::mem::MaybeUninit;

use crate::model::observed::{Process, ProcessId};
use crate::model::time::Timestamp;

const NO_DEVICE: u32 = u32::MAX;

#[expect(
    unsafe_code,
    reason = "no safe crate gives a terminal's foreground group without compiling C"
)]
pub fn probe(pid: u32) -> Option<Process> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the kernel writes at most `size` bytes, and the struct holds only integers, so it is
    // valid even if left zeroed.
    let (written, info) = unsafe {
        (
            libc::proc_pidinfo(
                pid as i32,
                libc::PROC_PIDTBSDINFO,
                0,
                info.as_mut_ptr().cast(),
                size,
            ),
            info.assume_init(),
        )
    };
    let start = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    (written == size && info.pbi_status != libc::SZOMB).then(|| Process {
        id: ProcessId { pid, start },
        started_at: Timestamp::from_millis((start / 1000) as i64),
        tty: (info.e_tdev != NO_DEVICE).then_some(info.e_tdev.into()),
        foreground: info.pbi_pgid == info.e_tpgid,
        suspended: info.pbi_status == libc::SSTOP,
    })
}
