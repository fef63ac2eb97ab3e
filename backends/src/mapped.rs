//! Writes to a file in memory from many threads at once.

use std::fs::File;

/// Copies bytes to a place within a file, if that is on Linux's tmpfs, and says whether it did.
///
/// There `write` locks the whole file, so one core's copying would bound all. A mapping has no such
/// lock. On a disk it gains nothing, and over a network it is slower.
pub fn write_mapped(file: &File, offset: u64, bytes: &[u8]) -> bool {
    #[cfg(target_os = "linux")]
    if is_on_tmpfs(file)
        && file.metadata().is_ok_and(|file| offset + bytes.len() as u64 <= file.len())
    {
        // SAFETY: the range is within the file, and the caller's alone. The file is a hidden one
        // that this process has made, which nothing else shortens.
        let mapping =
            unsafe { memmap2::MmapOptions::new().offset(offset).len(bytes.len()).map_mut(file) };
        // Where there is no room, this fails; a plain store would raise SIGBUS.
        if let Ok(mut mapping) = mapping
            && mapping.advise(memmap2::Advice::PopulateWrite).is_ok()
        {
            mapping.copy_from_slice(bytes);
            return true;
        }
    }
    let _ = (file, offset, bytes);
    false
}

#[cfg(target_os = "linux")]
fn is_on_tmpfs(file: &File) -> bool {
    use std::os::fd::AsRawFd;
    // SAFETY: zeros are a valid `statfs`, which the call only fills, and the descriptor is open.
    unsafe {
        let mut system: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut system) == 0
            && system.f_type as u32 == libc::TMPFS_MAGIC as u32
    }
}
