//! How much memory this process may have.

use std::fmt;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use crate::Bytes;

/// One bound on the process's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowance {
    /// The bytes that it allows.
    pub total: u64,
    /// The bytes that are taken already.
    pub used: u64,
    /// What sets it, for a message.
    pub source: &'static str,
}

/// A need that could not be met. Displaying it allocates nothing.
#[derive(Clone, Copy, Debug)]
pub struct Shortage {
    /// In bytes.
    pub needed: u64,
    /// What it was held against, if that is known.
    pub allowance: Option<Allowance>,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} more of memory are needed, but ", Bytes(self.needed))?;
        match self.allowance {
            Some(allowance) if allowance.free() < self.needed => {
                let Allowance { total, source, .. } = allowance;
                let free = Bytes(allowance.free());
                write!(f, "only {free} are left of the {} that {source} allows", Bytes(total))
            }
            Some(Allowance { total, source, .. }) => {
                write!(f, "the {} that {source} allows are used up", Bytes(total))
            }
            None => write!(f, "the system refuses them"),
        }
    }
}

impl Allowance {
    /// The bytes that are left.
    pub fn free(&self) -> u64 {
        self.total.saturating_sub(self.used)
    }

    /// The bound that leaves the least.
    pub fn tightest() -> Option<Self> {
        Self::all().min_by_key(Self::free)
    }

    /// Each bound that the system tells of.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::of_address_space().into_iter().chain(Self::of_resident_memory())
    }

    /// The tightest bound past which an allocation fails.
    pub fn of_address_space() -> Option<Self> {
        #[cfg(unix)]
        {
            let limits = [
                (libc::RLIMIT_AS, "VmSize:", "ulimit -v"),
                (libc::RLIMIT_DATA, "VmData:", "ulimit -d"),
            ];
            let read = |(resource, counter, source)| {
                let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
                // SAFETY: the pointer is to a live `rlimit`.
                unsafe { libc::getrlimit(resource, &mut limit) };
                let total = (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)?;
                #[allow(clippy::useless_conversion, reason = "its width depends on the system")]
                Some(Self { total: total.into(), used: own(counter), source })
            };
            limits.into_iter().filter_map(read).min_by_key(Self::free)
        }
        #[cfg(not(unix))]
        None
    }

    /// The tightest bound past which the process is killed: its cgroup's, or the machine's.
    pub fn of_resident_memory() -> Option<Self> {
        let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
        let system = System::new_with_specifics(memory);
        let machine = (system.total_memory() > 0).then(|| Self {
            total: system.total_memory() + system.total_swap(),
            used: own("RssAnon:"),
            source: "this machine",
        });
        let [groups, mounts] = ["/proc/self/cgroup", "/proc/self/mountinfo"]
            .map(|path| read_to_string(path).unwrap_or_default());
        let cgroups = cgroups(&groups, &mounts).into_iter().filter_map(|folder| of_cgroup(&folder));
        cgroups.chain(machine).min_by_key(Self::free)
    }
}

/// The number after `key` at the start of a line.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(key)).then(|| words.next()?.parse().ok())?
    })
}

/// One of Linux's counters of this process, in bytes.
fn own(counter: &str) -> u64 {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    1024 * field(&status, counter).unwrap_or(0)
}

/// The folders of the process's own memory cgroup and of those above it, whose limits hold too.
/// The texts are those of `cgroups(7)` and `proc_pid_mountinfo(5)`.
fn cgroups(groups: &str, mounts: &str) -> Vec<PathBuf> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let folders_in = |mount: &str| {
        let (places, kinds) = mount.split_once(" - ")?;
        let mut places = places.split(' ').skip(3);
        let root = places.next()?;
        let mount_point = places.next()?;
        let is_v2 = match kinds.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_memory(options) => false,
            _ => return None,
        };
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            (if is_v2 { controllers.is_empty() } else { has_memory(controllers) }).then_some(path)
        })?;
        let below_root = Path::new(own).strip_prefix(root).ok()?;
        Some(Vec::from_iter(below_root.ancestors().map(|path| Path::new(mount_point).join(path))))
    };
    mounts.lines().filter_map(folders_in).flatten().collect()
}

/// Cached files do not count as used, since the system gives them up first.
fn of_cgroup(folder: &Path) -> Option<Allowance> {
    let read = |name| read_to_string(folder.join(name)).ok();
    let (limit, counters) = match read("memory.max") {
        Some(limit) => (limit, ["anon", "shmem"]),
        None => (read("memory.limit_in_bytes")?, ["total_rss", "total_shmem"]),
    };
    let total = limit.trim().parse().ok()?;
    let statistics = read("memory.stat").unwrap_or_default();
    let used = counters.iter().filter_map(|counter| field(&statistics, counter)).sum();
    Some(Allowance { total, used, source: "the process's cgroup" })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// The bytes left to a task, by the files of a cgroup file system.
    fn left(groups: &str, root: &str, kinds: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mounts = format!("30 24 0:26 {root} {} rw shared:4 - {kinds}", mount.path().display());
        cgroups(groups, &mounts).iter().filter_map(|folder| Some(of_cgroup(folder)?.free())).min()
    }

    #[test]
    fn a_jobs_limit_holds_for_its_tasks_in_either_version() {
        let v2 = [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon 100\nfile 800\nshmem 20\nanon_thp 7\n"),
            ("job/task/memory.max", "max\n"),
            ("other/memory.max", "5\n"),
        ];
        assert_eq!(left("0::/job/task\n", "/", "cgroup2 cgroup2 rw", &v2), Some(880));
        assert_eq!(left("0::/free\n", "/", "cgroup2 cgroup2 rw", &v2), None);

        let groups = "5:cpu,cpuacct:/other\n4:memory:/slurm/job/task\n0::/\n";
        let v1 = [
            ("job/memory.limit_in_bytes", "2000\n"),
            ("job/memory.stat", "rss 1\ntotal_rss 300\ntotal_cache 900\n"),
            ("job/task/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        assert_eq!(left(groups, "/slurm", "cgroup cgroup rw,memory", &v1), Some(1700));
        assert_eq!(left(groups, "/slurm", "cgroup cgroup rw,cpu", &v1), None);
    }
}
