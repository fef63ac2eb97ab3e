//! Writes to a file in memory from many threads at once.
//!
//! On Linux's tmpfs `write` locks the whole file, so one core's copying would bound all. A mapping has no
//! such lock, but each page that is added takes another. So the pages are made huge ones. On a disk that
//! gains nothing, and over a network it is slower.

use std::fs::File;

/// Copies bytes to a place within a file, if that is on tmpfs, and says whether it did. Places and lengths
/// that are multiples of 2 MiB are the fastest.
pub fn write_mapped(file: &File, offset: u64, bytes: &[u8]) -> bool {
    #[cfg(target_os = "linux")]
    return linux::write(file, offset, bytes).is_some();
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, offset, bytes);
        false
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::os::fd::AsRawFd;

    use memmap2::MmapMut;

    const HUGE_PAGE: usize = 2 << 20;
    /// From Linux 6.1. It works even where tmpfs is set never to take huge pages by itself.
    const MADV_COLLAPSE: i32 = 25;

    pub fn write(file: &File, offset: u64, bytes: &[u8]) -> Option<()> {
        if !is_on_tmpfs(file) || offset + bytes.len() as u64 > file.metadata().ok()?.len() {
            return None;
        }
        let before = (offset % HUGE_PAGE as u64) as usize;
        let len = before + bytes.len();
        let first = libc::off_t::try_from(offset - before as u64).ok()?;
        // A huge page must be aligned in memory as it is in the file. Dropping this unmaps both.
        let mut room = MmapMut::map_anon(len + HUGE_PAGE).ok()?;
        let skipped = room.as_ptr().align_offset(HUGE_PAGE);
        let start = room[skipped..].as_mut_ptr();
        // SAFETY: the file's range replaces a part of `room`, and all advice and the copy stay within that.
        // The bytes are the caller's alone. The file is a hidden one that this process has made, which
        // nothing else shortens.
        unsafe {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let kind = libc::MAP_SHARED | libc::MAP_FIXED;
            if libc::mmap(start.cast(), len, access, kind, file.as_raw_fd(), first) != start.cast()
            {
                return None;
            }
            let advise = |at, len, advice| libc::madvise(start.add(at).cast(), len, advice) == 0;
            let whole = before.next_multiple_of(HUGE_PAGE)..len / HUGE_PAGE * HUGE_PAGE;
            // Only a range that has a page can be collapsed. If that is refused, small pages will do.
            let populate = |at| advise(at, 1, libc::MADV_POPULATE_WRITE);
            if !whole.is_empty() && whole.clone().step_by(HUGE_PAGE).all(populate) {
                advise(whole.start, whole.len(), MADV_COLLAPSE);
            }
            // Where there is no room, this fails; a plain store would raise SIGBUS.
            let page = before - before % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            advise(page, len - page, libc::MADV_POPULATE_WRITE)
                .then(|| start.add(before).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()))
        }
    }

    fn is_on_tmpfs(file: &File) -> bool {
        // SAFETY: zeros are a valid `statfs`, which the call only fills, and the descriptor is open.
        unsafe {
            let mut system: libc::statfs = std::mem::zeroed();
            libc::fstatfs(file.as_raw_fd(), &mut system) == 0
                && system.f_type as u32 == libc::TMPFS_MAGIC as u32
        }
    }

    #[test]
    fn pieces_at_any_places_change_only_their_own_bytes() {
        let bytes = Vec::from_iter((0..9 << 20).map(|index: u32| (index % 251) as u8));
        let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        file.as_file().set_len(bytes.len() as u64).unwrap();
        let cuts = [0, 5, HUGE_PAGE, 3 * HUGE_PAGE + 4097, bytes.len()];
        for piece in [2, 0, 3, 1].map(|number| cuts[number]..cuts[number + 1]) {
            if write(file.as_file(), piece.start as u64, &bytes[piece]).is_none() {
                return eprintln!("left out: /dev/shm is no tmpfs, or Linux is older than 5.14");
            }
        }
        assert!(std::fs::read(file.path()).unwrap() == bytes);
        assert!(write(file.as_file(), 1, &bytes).is_none());
    }
}
