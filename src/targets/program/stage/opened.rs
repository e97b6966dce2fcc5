//! Finds out which of a set of files a command opened.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};

/// Watches files with inotify. A file that cannot be watched counts as opened.
pub struct OpenTracker {
    count: usize,
    /// The inotify queue, and each file's watch descriptor.
    watching: Option<(OwnedFd, Vec<Option<i32>>)>,
}

impl OpenTracker {
    pub fn start(files: &[PathBuf]) -> Self {
        // Linking to a file or moving it uses its content without opening it under this name.
        let uses = WatchFlags::OPEN | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF;
        let watching =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(|queue| {
                let watch =
                    |file| inotify::add_watch(&queue, file, uses | WatchFlags::ONESHOT).ok();
                let watches = files.iter().map(watch).collect();
                (queue, watches)
            });
        Self { count: files.len(), watching }
    }

    /// For each file, whether it was opened.
    pub fn opened(self) -> Vec<bool> {
        let known = self.watching.and_then(|(queue, watches)| {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
            let mut events = Reader::new(&queue, &mut buffer);
            let mut fired = std::collections::HashSet::new();
            loop {
                match events.next() {
                    Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => return None,
                    Ok(event) => fired.insert(event.wd()),
                    Err(rustix::io::Errno::AGAIN) => break,
                    Err(_) => return None,
                };
            }
            Some(watches.iter().map(|watch| watch.is_none_or(|id| fired.contains(&id))).collect())
        });
        known.unwrap_or_else(|| vec![true; self.count])
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn reading_linking_and_moving_count_as_use() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["read", "linked", "moved", "untouched"].map(|name| folder.path().join(name));
        files.iter().for_each(|file| fs::write(file, "x").unwrap());
        let watch = OpenTracker::start(&files);
        fs::read(&files[0]).unwrap();
        fs::hard_link(&files[1], folder.path().join("link")).unwrap();
        fs::rename(&files[2], folder.path().join("elsewhere")).unwrap();
        assert_eq!(watch.opened(), [true, true, true, false]);
    }
}
