//! Which of one folder's processes has which file open, by their times alone. The answer is never
//! certain, since `/new` and `/resume` write nothing.

use std::time::Duration;

use crate::model::time::Timestamp;

/// How long Pi may take from its start to making its first session.
const STARTING: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Life {
    pub created: Timestamp,
    pub written: Timestamp,
}

/// For each process, given by its start, the index of the file that it seems to have open.
pub fn ties(starts: &[Timestamp], files: &[Life]) -> Vec<Option<usize>> {
    let first_files = first_files(starts, files);
    let newest_other = (0..files.len())
        .filter(|file| !first_files.contains(&Some(*file)))
        .max_by_key(|file| files[*file].written);
    let tie = |(start, first): (&Timestamp, &Option<usize>)| {
        let own = first.map(|first| files[first]);
        let later = newest_other.filter(|other| {
            let other = files[*other];
            // One that was made while its first file was still in use is another process's.
            let alongside =
                own.is_some_and(|own| (own.created..own.written).contains(&other.created));
            other.written > own.map_or(*start, |own| own.written) && !alongside
        });
        // Any one of several could have moved on to the later file.
        if later.is_some() { later.filter(|_| starts.len() == 1) } else { *first }
    };
    starts.iter().zip(&first_files).map(tie).collect()
}

/// The file that each process made as it started, where no other can have made it.
fn first_files(starts: &[Timestamp], files: &[Life]) -> Vec<Option<usize>> {
    let mut oldest_first: Vec<usize> = (0..files.len()).collect();
    oldest_first.sort_by_key(|file| files[*file].created);
    let mut made = vec![None; starts.len()];
    for file in oldest_first {
        let was_starting = |process: &usize| {
            let start = starts[*process];
            made[*process].is_none() && (start..=start + STARTING).contains(&files[file].created)
        };
        if let [only] = (0..starts.len()).filter(was_starting).collect::<Vec<_>>()[..] {
            made[only] = Some(file);
        }
    }
    made
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In seconds: each process's start, and each file's creation and last write.
    fn tied(starts: &[i64], files: &[(i64, i64)]) -> Vec<Option<usize>> {
        let time = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        let life = |&(created, written)| Life { created: time(created), written: time(written) };
        ties(
            &starts.iter().copied().map(time).collect::<Vec<_>>(),
            &files.iter().map(life).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_lone_process_is_followed_from_file_to_file() {
        assert_eq!(tied(&[100], &[(10, 50)]), [None], "nothing written in its life");
        assert_eq!(tied(&[100], &[(10, 150)]), [Some(0)], "resumed");
        assert_eq!(tied(&[100], &[(101, 150), (200, 210)]), [Some(1)], "/new");
        assert_eq!(tied(&[100], &[(101, 205), (200, 210)]), [Some(0)], "a neighbour has quit");
    }

    #[test]
    fn two_keep_their_first_files_whichever_wrote_last() {
        assert_eq!(tied(&[100, 104], &[(101, 300), (105, 200)]), [Some(0), Some(1)]);
        assert_eq!(tied(&[100, 104], &[(105, 300), (101, 200)]), [Some(1), Some(0)]);
    }

    #[test]
    fn two_that_cannot_be_told_apart_get_nothing() {
        assert_eq!(tied(&[100, 100], &[(101, 300), (102, 200)]), [None, None]);
        assert_eq!(tied(&[100, 104], &[(105, 200)]), [None, None]);
        assert_eq!(tied(&[100, 200], &[(101, 150), (201, 250), (300, 310)]), [None, None]);
    }
}
