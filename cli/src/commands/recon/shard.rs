//! Which part of a scan this process makes.

use std::str::FromStr;

use anyhow::{Context as _, Result, bail};

/// The variables of a launcher: the rank, the number of ranks, and the rank on this machine. MPI's
/// come first, since ranks that `mpirun` starts inside a Slurm job inherit Slurm's.
const LAUNCHERS: [[&str; 3]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
    ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"],
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
    /// Its place among the processes of its machine.
    pub local: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            Some(Self {
                index: index.trim().parse().ok()?,
                count: count.trim().parse().ok()?,
                local: 0,
            })
        };
        parse().ok_or("expected K/N, with K from 0, or auto")
    }
}

impl Shard {
    /// From the launcher's variables. Each job of a Slurm array takes as many parts as it has ranks.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let number = |name: &str| {
            let parse = |text: String| {
                text.trim()
                    .parse::<usize>()
                    .with_context(|| format!("--shard auto: {name} is {text:?}"))
            };
            variable(name).map(parse).transpose()
        };
        let mut rank = None;
        for [index, count, local] in LAUNCHERS.into_iter().rev() {
            if let (Some(index), Some(count)) = (number(index)?, number(count)?) {
                rank = Some(Self { index, count, local: number(local)?.unwrap_or(0) });
            }
        }
        let array = |name: &str| number(&format!("SLURM_ARRAY_TASK_{name}"));
        let (Some(id), Some(jobs)) = (array("ID")?, array("COUNT")?) else {
            let Some(rank) = rank else {
                bail!("--shard auto: neither MPI nor Slurm started this process; give --shard K/N");
            };
            return Ok(rank);
        };
        let job =
            id.saturating_sub(array("MIN")?.unwrap_or(0)) / array("STEP")?.unwrap_or(1).max(1);
        let Self { index, count, local } = rank.unwrap_or(Self { index: 0, count: 1, local: 0 });
        Ok(Self {
            index: job.saturating_mul(count).saturating_add(index),
            count: jobs.saturating_mul(count),
            local,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::values::tests::seeded())]

        #[test]
        fn a_printed_shard_comes_back_and_other_text_is_refused(index: usize, count: usize, text in "[-0-9/ é]{0,6}") {
            prop_assert_eq!(format!("{index} / {count}").parse(), Ok(Shard { index, count, local: 0 }));
            prop_assert!(text.parse::<Shard>().is_err() || text.matches('/').count() == 1 && !text.contains('-'));
        }

        #[test]
        fn the_ranks_of_an_array_take_each_part_once(first in 0..9usize, step in 1..4usize, jobs in 1..5usize, ranks in 1..5usize) {
            for part in 0..jobs * ranks {
                let (id, rank) = (first + part / ranks * step, part % ranks);
                let array = [("ID", id), ("MIN", first), ("STEP", step), ("COUNT", jobs)];
                let array = array.map(|(name, value)| format!("SLURM_ARRAY_TASK_{name}={value}")).join(" ");
                let variables = format!("SLURM_PROCID={rank} SLURM_NTASKS={ranks} {array}");
                prop_assert_eq!(shard(&variables), Some([part, jobs * ranks, 0]));
            }
        }
    }

    fn shard(variables: &str) -> Option<[usize; 3]> {
        let find = |name: &str| {
            variables
                .split(' ')
                .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        Shard::from_variables(find).ok().map(|it| [it.index, it.count, it.local])
    }

    #[test]
    fn mpi_comes_before_slurm_and_arrays_multiply() {
        let slurm = "SLURM_PROCID=5 SLURM_NTASKS=8 SLURM_LOCALID=1";
        assert_eq!(shard(slurm), Some([5, 8, 1]));
        assert_eq!(shard(&format!("{slurm} PMI_RANK=2 PMI_SIZE=3")), Some([2, 3, 0]));
        let array = "SLURM_ARRAY_TASK_ID=3 SLURM_ARRAY_TASK_MIN=1 SLURM_ARRAY_TASK_COUNT=4";
        assert_eq!(shard(array), Some([2, 4, 0]));
        assert_eq!(shard(&format!("{slurm} {array}")), Some([21, 32, 1]));
        assert_eq!((shard(""), shard("PMI_RANK=x PMI_SIZE=2")), (None, None));
    }
}
