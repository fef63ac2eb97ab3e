//! How a transform is cut into passes, and each pass into stages. This is plain data, made from a
//! device's limits.

use cubelens_backends::Limits;

/// The primes that have a butterfly.
const PRIMES: [usize; 6] = [2, 3, 5, 7, 11, 13];
const MAX_STAGES: usize = 5;
/// Points in a thread's registers, and so the largest radix.
const MAX_POINTS: usize = 32;
/// Points in a cube's registers: more would not fit a register file of 256 KiB with room to work.
const MAX_CUBE_POINTS: usize = 16_384;
/// Memory is read and written in sectors of 32 bytes, which hold a point of so many lanes.
const SECTOR_LANES: usize = 4;

/// Which neighbours are next to each other in memory, and so are given to neighbouring threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The points of a line, as in the rows of a picture.
    Along,
    /// The same point of successive lines, as in its columns.
    Across,
}

/// The prime factors of `length`, largest first, if all have a butterfly.
fn factors(mut length: usize) -> Option<Vec<usize>> {
    let mut factors = Vec::new();
    for prime in PRIMES.into_iter().rev() {
        while length > 1 && length.is_multiple_of(prime) {
            factors.push(prime);
            length /= prime;
        }
    }
    (length == 1).then_some(factors)
}

/// Whether passes of butterflies alone can transform this length.
pub fn is_smooth(length: usize) -> bool {
    factors(length).is_some()
}

/// The least even product of 2, 3 and 5 that is at least `minimum`.
pub fn fast_length(minimum: usize) -> usize {
    let powers =
        |base: usize| std::iter::successors(Some(1usize), move |power| power.checked_mul(base));
    let limit = minimum.max(2);
    powers(3)
        .take_while(|&threes| threes <= limit)
        .flat_map(|threes| {
            powers(5)
                .take_while(move |&fives| fives <= limit / threes)
                .map(move |fives| fives * threes)
        })
        .map(|odd| odd * limit.div_ceil(odd).next_power_of_two().max(2))
        .min()
        .expect("a power of two is always among them")
}

/// What one cube transforms: `lanes` lines of `length` points, held in its threads' registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub length: usize,
    radices: [u8; MAX_STAGES],
    pub stages: usize,
    /// Threads that share one line.
    pub threads: usize,
    pub lanes: usize,
    /// Real and imaginary parts take turns in shared memory, which halves it.
    pub split: bool,
    /// So do this many groups of lanes. Each thread must then keep its lane throughout.
    pub turns: usize,
}

/// One round of butterflies within a tile.
///
/// Butterfly `b` takes the points `b + k·count`. It leaves its results at
/// `(b / span)·span·radix + b % span + k·span`, which is Stockham's self-sorting order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stage {
    pub radix: usize,
    /// The product of the radices before this one.
    pub span: usize,
    /// Butterflies in a line.
    pub count: usize,
    /// Threads that share them.
    pub threads: usize,
    /// Butterflies for each thread.
    pub rounds: usize,
    /// Where its twiddles begin among the tile's.
    pub table: usize,
}

impl Stage {
    /// The powers of a butterfly's twiddle that are in the table, among 1 to `radix − 1`. Each other
    /// one is a product of two of these, which costs less than loading it.
    pub fn stored_powers(&self) -> impl Iterator<Item = usize> + use<> {
        let stored = if self.span > 1 { self.radix } else { 0 };
        (1..stored).filter(|power| *power < 4 || power.is_multiple_of(4))
    }

    /// Where the table holds a stored power, for the first butterfly of a span.
    pub fn twiddle_row(&self, power: usize) -> usize {
        self.table + self.span * self.stored_powers().take_while(|&stored| stored < power).count()
    }

    /// Whether some thread has no butterfly in this round.
    pub fn is_ragged(&self, round: usize) -> bool {
        (round + 1) * self.threads > self.count
    }

    /// Whether a gap follows each butterfly's results in shared memory. The first stage writes
    /// with a stride of its radix, and only an odd stride reaches every bank.
    pub fn is_padded(&self) -> bool {
        self.span == 1 && self.radix.is_multiple_of(2)
    }
}

impl Tile {
    fn new(length: usize, lanes: usize, turns: usize, limits: &Limits) -> Option<Self> {
        if length * lanes > MAX_CUBE_POINTS {
            return None;
        }
        let list = radices(length)?;
        let mut radices = [1; MAX_STAGES];
        for (slot, &radix) in radices.iter_mut().zip(&list) {
            *slot = radix as u8;
        }
        let shaped = |threads| Self {
            length,
            radices,
            stages: list.len(),
            threads,
            lanes,
            split: false,
            turns,
        };
        // The fewest idle registers, then the most threads.
        let tile = list
            .iter()
            .flat_map(|radix| (1..=4).map(move |rounds| (length / radix).div_ceil(rounds)))
            .map(shaped)
            .filter(|tile| tile.points() <= MAX_POINTS && tile.threads * lanes <= limits.threads)
            .filter(|tile| tile.threads * tile.points() * lanes <= MAX_CUBE_POINTS * 5 / 4)
            .min_by_key(|tile| (tile.threads * tile.points(), tile.points()))?;
        [tile, Self { split: true, ..tile }]
            .into_iter()
            .find(|tile| tile.shared_bytes() <= limits.shared_bytes)
    }

    /// The tile with the most lanes worth having, and at least `fewest`.
    fn widest(length: usize, order: Order, fewest: usize, limits: &Limits) -> Option<Self> {
        let wanted = match order {
            Order::Along => 2048 / length.max(16),
            // 128 bytes fill a cache line; less will do where that leaves room for a second cube.
            Order::Across => (8192 / length).clamp(8, 16).max(2048 / length.max(16)),
        };
        (fewest.ilog2()..=wanted.max(fewest).ilog2())
            .rev()
            .find_map(|power| Self::new(length, 1 << power, 1, limits))
    }

    pub fn stage(&self, index: usize) -> Stage {
        let radix = self.radices[index] as usize;
        let (span, table) = match index.checked_sub(1).map(|before| self.stage(before)) {
            Some(before) => (before.span * before.radix, before.twiddle_row(before.radix)),
            None => (1, 0),
        };
        let count = self.length / radix;
        Stage {
            radix,
            span,
            count,
            threads: self.threads,
            rounds: count.div_ceil(self.threads),
            table,
        }
    }

    pub fn last_stage(&self) -> Stage {
        self.stage(self.stages - 1)
    }

    /// The same stages in reverse. Its first takes the points that this tile's last leaves in each
    /// thread, so that a round trip turns back without an exchange.
    pub fn reversed(mut self) -> Self {
        self.radices[..self.stages].reverse();
        self
    }

    /// For a round trip of a tile that fills a multiprocessor's registers. With no other cube to run
    /// meanwhile, it does best with half the threads, and its largest butterflies around the gain.
    pub fn for_round_trip(self, limits: &Limits) -> Self {
        let first =
            radices(self.length / MAX_POINTS).filter(|first| first.len() + 1 == self.stages);
        let (true, Some(first)) = (self.length * self.lanes == MAX_CUBE_POINTS, first) else {
            return self;
        };
        let mut tile = Self { threads: self.length / MAX_POINTS, ..self };
        for (slot, radix) in tile.radices.iter_mut().zip(first.into_iter().chain([MAX_POINTS])) {
            *slot = radix as u8;
        }
        if tile.shared_bytes() <= limits.shared_bytes { tile } else { self }
    }

    /// This tile with its radices in some order, and one for the `kept` points around index 0 of its round
    /// trip, on the same threads. Each thread must end that with just the points of its next butterflies.
    pub fn with_cropped(self, kept: usize, limits: &Limits) -> Option<(Self, Self)> {
        (0..self.stages).find_map(|first| {
            let mut whole = self;
            whole.radices[..=first].rotate_right(1);
            let count = whole.stage(0).count;
            let mut cropped = whole;
            cropped.length = kept;
            cropped.radices[0] = (kept / count) as u8;
            let fits = self.stages > 1
                && kept.is_multiple_of(2 * count)
                && cropped.points() <= MAX_POINTS
                && whole.shared_bytes() <= limits.shared_bytes
                && cropped.lane_stride() <= whole.lane_stride();
            fits.then_some((whole, cropped))
        })
    }

    /// Registers for points in each thread.
    pub fn points(&self) -> usize {
        (0..self.stages)
            .map(|index| self.stage(index))
            .map(|stage| stage.rounds * stage.radix)
            .max()
            .unwrap_or(1)
    }

    /// Entries in the twiddle table of all stages.
    pub fn twiddles(&self) -> usize {
        let last = self.last_stage();
        last.twiddle_row(last.radix)
    }

    /// Slots of shared memory from one lane to the next: room for either direction's gaps, and an
    /// offset that spreads the lanes over the banks.
    pub fn lane_stride(&self) -> usize {
        if self.stages == 1 {
            return 0;
        }
        let gaps = |tile: Self| if tile.stage(0).is_padded() { tile.stage(0).count } else { 0 };
        let slots = self.length + gaps(*self).max(gaps(self.reversed()));
        let banks = if self.split { 32 } else { 16 };
        match self.lanes {
            1 => slots,
            lanes => slots.next_multiple_of(banks) + (banks / lanes).max(1),
        }
    }

    pub fn shared_bytes(&self) -> usize {
        self.lanes / self.turns * self.lane_stride() * if self.split { 4 } else { 8 }
    }
}

/// The fewest radices whose product is `length`, as even as can be, largest first. Those past 16
/// take many registers, and are used only to save a fourth stage.
fn radices(length: usize) -> Option<Vec<usize>> {
    fn search(length: usize, stages: usize, largest: usize) -> Option<Vec<usize>> {
        if stages == 1 {
            return (length <= largest).then(|| vec![length]);
        }
        (2..=largest).filter(|radix| length.is_multiple_of(*radix)).find_map(|radix| {
            Some([vec![radix], search(length / radix, stages - 1, radix)?].concat())
        })
    }
    let attempts = [(1, 16), (2, 16), (3, 16), (3, MAX_POINTS), (4, MAX_POINTS), (5, MAX_POINTS)];
    attempts.into_iter().find_map(|(stages, largest)| search(length, stages, largest))
}

/// The tiles of the passes over a smooth `length`: one if a line fits a cube, else the fewest that
/// each take at least four lanes, since their points lie far apart.
pub fn tiles(length: usize, order: Order, limits: &Limits) -> Option<Vec<Tile>> {
    let factors = factors(length)?;
    let fewest = if order == Order::Across { 2 } else { 1 };
    if let Some(tile) = Tile::widest(length, order, fewest, limits) {
        let is_narrow = order == Order::Across && tile.lanes < SECTOR_LANES;
        let wider = is_narrow.then(|| Tile::new(length, 2 * tile.lanes, 2, limits)).flatten();
        return Some(vec![wider.unwrap_or(tile)]);
    }
    (2..=factors.len()).find_map(|passes| {
        let mut lengths = vec![1; passes];
        for factor in &factors {
            *lengths.iter_mut().min()? *= factor;
        }
        lengths.into_iter().map(|length| Tile::widest(length, Order::Across, 4, limits)).collect()
    })
}

/// Whether a row of this smooth length fits a cube.
pub fn is_one_pass(length: usize, limits: &Limits) -> bool {
    Tile::widest(length, Order::Along, 1, limits).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_lengths_are_the_least_even_products_of_two_three_and_five() {
        let is_fast = |length: usize| {
            length.is_multiple_of(2) && factors(length).is_some_and(|exponents| exponents[0] <= 5)
        };
        for minimum in 0..3000 {
            assert_eq!(
                Some(fast_length(minimum)),
                (minimum.max(2)..).find(|&length| is_fast(length))
            );
        }
    }

    #[test]
    fn every_smooth_length_has_tiles_within_the_limits() {
        let large = Limits { shared_bytes: 227 << 10, threads: 1024, ..Limits::PORTABLE };
        let lengths = (1..20_000).chain([1 << 20, 30_030, 13usize.pow(6), 1 << 27]);
        for length in lengths.filter(|&length| factors(length).is_some()) {
            for limits in [Limits::PORTABLE, large] {
                for order in [Order::Along, Order::Across] {
                    let tiles = tiles(length, order, &limits).expect("a recipe");
                    assert_eq!(tiles.iter().map(|tile| tile.length).product::<usize>(), length);
                    for tile in tiles {
                        assert!(tile.shared_bytes() <= limits.shared_bytes, "{tile:?}");
                        assert!(tile.threads * tile.lanes <= limits.threads, "{tile:?}");
                        let last = tile.last_stage();
                        assert_eq!(last.span * last.radix, tile.length);
                    }
                }
            }
        }
    }

    #[test]
    fn the_usual_detectors_filtered_lines_are_cropped_in_registers() {
        let limits = Limits { shared_bytes: 227 << 10, threads: 1024, ..Limits::PORTABLE };
        let cropped = |length, kept| {
            tiles(length, Order::Along, &limits).unwrap()[0].with_cropped(kept, &limits)
        };
        for columns in [512, 1024, 1280, 2048, 2560, 4096] {
            let (whole, part) = cropped(2 * columns, columns / 4 * 5).unwrap();
            assert_eq!(whole.stage(0).count, part.stage(0).count);
            for tile in [whole, part] {
                assert_eq!(tile.last_stage().span * tile.last_stage().radix, tile.length);
            }
        }
        assert_eq!(cropped(90, 60).unwrap().0.stage(0).radix, 9);
        assert!(cropped(108, 72).is_some() && cropped(100, 64).is_none());
    }

    #[test]
    fn long_columns_fill_a_sector_by_taking_turns() {
        let limits = Limits { shared_bytes: 48 << 10, threads: 1024, ..Limits::PORTABLE };
        let [tile] = tiles(4096, Order::Across, &limits).unwrap()[..] else { panic!() };
        assert_eq!((tile.lanes, tile.turns), (SECTOR_LANES, 2));
    }

    #[test]
    fn a_row_takes_several_passes_only_where_it_exceeds_shared_memory() {
        assert_eq!(tiles(3072, Order::Along, &Limits::PORTABLE).unwrap().len(), 1);
        assert_eq!(tiles(8192, Order::Along, &Limits::PORTABLE).unwrap().len(), 2);
    }
}
