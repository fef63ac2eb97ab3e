//! Which part of a scan this process makes.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Warning, WarningKind};

/// The variables of a rank, and of the number of ranks, of Open MPI and of MPICH's kin.
const MPI: [[&str; 2]; 2] =
    [["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"], ["PMI_RANK", "PMI_SIZE"]];
/// The variables with a process's rank on its own machine, which only MPI's launchers set: Open MPI, Hydra, MVAPICH,
/// and Cray's PALS.
const LOCAL_RANKS: [&str; 4] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
];
/// Slurm numbers a batch script and an interactive shell as steps from here up.
const SPECIAL_STEPS: u64 = 0xffff_fff0;

/// One of several even parts of a scan's rows. As text it is `K/N` or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Shard {
    /// The part that MPI or Slurm gives this process.
    Auto,
    /// A part by its number.
    #[serde(untagged)]
    Part {
        /// From 0.
        index: usize,
        /// The number of parts.
        count: usize,
    },
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = || {
            let (index, count) = text.split_once('/')?;
            Some(Self::Part {
                index: index.trim().parse().ok()?,
                count: count.trim().parse().ok()?,
            })
        };
        let auto = text.eq_ignore_ascii_case("auto").then_some(Self::Auto);
        auto.or_else(part).ok_or("expected K/N, with K from 0, or auto")
    }
}

/// A process's place among those of its job.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub index: usize,
    pub count: usize,
    /// Its rank among those of its machine.
    pub local: usize,
    pub warning: Option<Warning>,
}

/// The environment, or a test's stand-in for it.
struct Variables<F>(F);

impl Place {
    const ALONE: Self = Self { index: 0, count: 1, local: 0, warning: None };

    pub fn of(shard: Option<Shard>) -> Result<Self> {
        let place = match shard {
            None => Self::ALONE,
            Some(Shard::Part { index, count }) => Self { index, count, ..Self::ALONE },
            Some(Shard::Auto) => Variables(|name: &str| std::env::var(name).ok()).place()?,
        };
        let Self { index, count, .. } = place;
        if index >= count {
            let problem =
                format!("{index}/{count} is not a part from 0 to below the number of parts");
            return Err(Error::option("shard", problem));
        }
        Ok(place)
    }

    /// Its even part of some things.
    pub fn share(&self, all: Range<usize>) -> Range<usize> {
        let border = |part: usize| {
            all.start + (all.len() as u128 * part as u128 / self.count as u128) as usize
        };
        border(self.index)..border(self.index + 1)
    }
}

impl<F: Fn(&str) -> Option<String>> Variables<F> {
    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            text.trim().parse().map_err(|_| Error::option("shard", format!("{name} is {text:?}")))
        };
        self.0(name).map(parse).transpose()
    }

    /// Each job of a Slurm array takes as many parts as it has ranks.
    fn place(&self) -> Result<Place> {
        // Ranks that `mpirun` starts inside a Slurm job inherit Slurm's variables.
        let rank = self.mpi()?.map_or_else(|| self.slurm(), |rank| Ok(Some(rank)))?;
        let Some((job, jobs)) = self.array()? else {
            let problem = "neither MPI nor Slurm started this process; give the part as K/N";
            return rank.ok_or_else(|| Error::option("shard", problem));
        };
        let rank = rank.unwrap_or(Place::ALONE);
        let index = job.saturating_mul(rank.count).saturating_add(rank.index);
        Ok(Place { index, count: jobs.saturating_mul(rank.count), ..rank })
    }

    fn mpi(&self) -> Result<Option<Place>> {
        for [index, count] in MPI {
            let (Some(index), Some(count)) = (self.number(index)?, self.number(count)?) else {
                continue;
            };
            // Slurm's is this rank's own only if `srun` started it, and not a proxy of `mpirun`.
            let by_srun = self.number("SLURM_PROCID")? == Some(index);
            let by_mpirun = LOCAL_RANKS.into_iter().any(|name| self.0(name).is_some());
            if by_srun && !by_mpirun && self.is_in_shell()? {
                // With Slurm's PMI plug-in, the shell itself has a rank.
                return Ok(None);
            }
            let others = ["PMI_LOCAL_RANK"].into_iter().chain(by_srun.then_some("SLURM_LOCALID"));
            let mut names = LOCAL_RANKS.into_iter().chain(others);
            let local = names.find_map(|name| self.number(name).transpose()).transpose()?;
            // Launchers fill one machine after another, so the rank itself spreads them too.
            return Ok(Some(Place { index, count, local: local.unwrap_or(index), warning: None }));
        }
        Ok(None)
    }

    fn slurm(&self) -> Result<Option<Place>> {
        let in_step = self.number("SLURM_STEP_NUM_TASKS")?;
        let (Some(index), Some(count)) =
            (self.number("SLURM_PROCID")?, in_step.or(self.number("SLURM_NTASKS")?))
        else {
            return Ok(None);
        };
        let step = self.number::<u64>("SLURM_STEP_ID")?.or(self.number("SLURM_STEPID")?);
        let by_srun = step.map_or(in_step.is_some(), |step| step < SPECIAL_STEPS);
        if index == 0 && count > 1 && (!by_srun || self.is_in_shell()?) {
            let message = format!(
                "Slurm's job has {count} tasks, but srun did not start this process, which so does the work of all"
            );
            return Ok(Some(Place {
                warning: Some(Warning::new(WarningKind::Shard, message)),
                ..Place::ALONE
            }));
        }
        Ok(Some(Place {
            index,
            count,
            local: self.number("SLURM_LOCALID")?.unwrap_or(0),
            warning: None,
        }))
    }

    /// Whether this process was started from the shell of `srun --pty`. That shell is the first task of
    /// its step, and the other tasks run nothing.
    fn is_in_shell(&self) -> Result<bool> {
        // The tasks of an `srun` that is typed in that shell inherit the port's variable.
        Ok(self.0("SLURM_PTY_PORT").is_some()
            && self.number("SLURM_PROCID")? == Some(0usize)
            && !self.number("SLURM_TASK_PID")?.is_some_and(runs_unattended))
    }

    /// This job's place in its array, and the number of jobs.
    fn array(&self) -> Result<Option<(usize, usize)>> {
        let number = |name| self.number::<usize>(&format!("SLURM_ARRAY_TASK_{name}"));
        let (Some(id), Some(jobs)) = (number("ID")?, number("COUNT")?) else { return Ok(None) };
        let first = number("MIN")?.unwrap_or(0);
        let offset = id.saturating_sub(first);
        if jobs <= 2 && number("MIN")?.is_some() {
            return Ok(Some((offset.min(1), jobs)));
        }
        let step = number("STEP")?.unwrap_or(1).max(1);
        let last = step.saturating_mul(jobs.saturating_sub(1)).saturating_add(first);
        if number("MAX")?.is_some_and(|highest| highest != last) || !offset.is_multiple_of(step) {
            let problem = format!(
                "the {jobs} jobs of this Slurm array are not evenly numbered, so job {id} cannot tell its part; give it as K/N"
            );
            return Err(Error::option("shard", problem));
        }
        Ok(Some((offset / step, jobs)))
    }
}

/// Whether a Slurm task is surely no interactive shell: it is this process, or its input is a pipe.
fn runs_unattended(task: u32) -> bool {
    let input = std::fs::read_link(format!("/proc/{task}/fd/0"));
    task == std::process::id()
        || input.is_ok_and(|name| name.to_string_lossy().starts_with("pipe:"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn place(variables: &str) -> Result<Place> {
        let find = |name: &str| {
            variables
                .split(' ')
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        Variables(find).place()
    }

    fn numbers(variables: &str) -> Option<[usize; 3]> {
        place(variables).ok().map(|place| [place.index, place.count, place.local])
    }

    fn array(id: usize, ids: &[usize], step: usize) -> String {
        let values = [
            ("ID", id),
            ("MIN", ids[0]),
            ("MAX", ids[ids.len() - 1]),
            ("STEP", step),
            ("COUNT", ids.len()),
        ];
        values.map(|(name, value)| format!("SLURM_ARRAY_TASK_{name}={value}")).join(" ")
    }

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn a_printed_shard_comes_back_and_other_text_is_refused(index: usize, count: usize, text in "[-0-9/ é]{0,6}") {
            prop_assert_eq!(format!("{index} / {count}").parse(), Ok(Shard::Part { index, count }));
            prop_assert!(text.parse::<Shard>().is_err() || text.matches('/').count() == 1 && !text.contains('-'));
        }

        #[test]
        fn the_ranks_of_an_array_take_each_part_once(first in 0..9usize, step in 1..4usize, jobs in 1..5usize, ranks in 1..5usize) {
            let ids: Vec<_> = (0..jobs).map(|job| first + job * step).collect();
            for part in 0..jobs * ranks {
                let rank = format!("SLURM_PROCID={} SLURM_NTASKS={ranks} SLURM_STEP_ID=0", part % ranks);
                let variables = format!("{rank} {}", array(ids[part / ranks], &ids, step));
                prop_assert_eq!(numbers(&variables), Some([part, jobs * ranks, 0]));
            }
        }

        #[test]
        fn a_listed_array_covers_all_parts_or_every_job_refuses(ids in prop::collection::btree_set(0..9usize, 1..6)) {
            let ids = Vec::from_iter(ids);
            let parts: Vec<_> = ids.iter().filter_map(|&id| numbers(&array(id, &ids, 1))).collect();
            prop_assert!(parts.is_empty() || parts.into_iter().eq((0..ids.len()).map(|part| [part, ids.len(), 0])));
        }
    }

    #[test]
    fn mpi_comes_before_slurm_and_arrays_multiply() {
        let slurm = "SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_LOCALID=1";
        assert_eq!(numbers(slurm), Some([5, 8, 1]));
        let array = "SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_COUNT=4";
        assert_eq!(numbers(array), Some([2, 4, 0]));
        assert_eq!(numbers(&format!("{slurm} {array}")), Some([21, 32, 1]));
        assert_eq!((numbers(""), numbers("PMI_RANK=x PMI_SIZE=2")), (None, None));

        assert_eq!(numbers(&format!("{slurm} PMI_RANK=5 PMI_SIZE=8")), Some([5, 8, 1]));
        assert_eq!(numbers(&format!("{slurm} PMI_RANK=2 PMI_SIZE=3")), Some([2, 3, 2]));
        assert_eq!(numbers("PMI_RANK=6 PMI_SIZE=8 MPI_LOCALRANKID=2"), Some([6, 8, 2]));
    }

    const SHELL: &str =
        "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=40405";

    #[test]
    fn the_shell_of_an_interactive_step_makes_everything_and_warns() {
        for more in ["", "SLURM_TASK_PID=0", "PMI_RANK=0 PMI_SIZE=4 PMI_LOCAL_RANK=0"] {
            let alone = place(&format!("{SHELL} {more}")).unwrap();
            assert_eq!((alone.count, alone.warning.unwrap().kind), (1, WarningKind::Shard));
        }
    }

    #[test]
    fn ranks_that_are_launched_from_that_shell_take_their_parts() {
        let launched = |variables: &str| numbers(&format!("{variables} {SHELL}"));
        assert_eq!(launched(&format!("SLURM_TASK_PID={}", std::process::id())), Some([0, 4, 0]));
        assert_eq!(launched("SLURM_PROCID=2"), Some([2, 4, 0]));
        assert_eq!(launched("PMI_RANK=0 PMI_SIZE=3 MPI_LOCALRANKID=0"), Some([0, 3, 0]));
        #[cfg(target_os = "linux")]
        {
            use std::process::{Command, Stdio};
            let mut script = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            let part = launched(&format!("SLURM_TASK_PID={}", script.id()));
            script.wait().unwrap();
            assert_eq!(part, Some([0, 4, 0]));
        }
    }

    #[test]
    fn a_script_without_srun_makes_everything_and_warns() {
        for step in ["", "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4"] {
            let alone = place(&format!("SLURM_PROCID=0 SLURM_NTASKS=4 {step}")).unwrap();
            assert_eq!((alone.count, alone.warning.unwrap().kind), (1, WarningKind::Shard));
        }
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=1").unwrap(), Place::ALONE);
    }
}
